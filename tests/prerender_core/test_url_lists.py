import pytest

from prerender_core.errors import BadRequestError
from prerender_core.url_lists import parse_url_list


@pytest.mark.parametrize(
    "text",
    [
        "Price changes,,\nAs of 19/03/2024,,\n\nsku,url,price\n1,/a,2\n2,/b,3",
        "sep=;\nurl;price\n;EUR\n/a;1,5\n/b;2,5",
        "Changed, all shops\nurl\tprice\n/a\t1\n/b\t2",
        "image_link,link\n/1.jpg,/a\n/2.jpg,/b",
        'sku, url\n1, "/a"\n2, "/b"',
        "```csv\nurl,price\n/a,1\n/b,2\n```",
        '```json\n// exported today\n{"urls": ["/a", "/b"]}\n```',
    ],
)
def test_what_surrounds_the_urls_is_left_out(text):
    assert parse_url_list(text.encode()) == ["/a", "/b"]


@pytest.mark.parametrize("text", ["shop.example/a\n/b,c", "products/1\n/b", "/a\u2028b\n/c"])
def test_no_line_that_may_be_a_url_is_lost(text):
    assert parse_url_list(text.encode()) == text.split("\n")


@pytest.mark.parametrize(
    "text",
    [
        'sku,name,url\n1,"Tall\nlamp",/a\n2,Rug,/b',
        'url,name\n/a,"Tall\n/lamp"\n/b,Rug',
        'sku;name;url\r\n1;"Lamp\r\n\r\n# 1";/a\r\n2;"See\r\nhttps://maker.example/";/b\r\n',
        '"Product\nname"\turl\nLamp\t/a\nRug\t/b',
        '1,"Tall\nlamp",/a\n2,Rug,/b',
        'url,name\n/a,"Nice" lamp\n/b,5" rug',
        "url,price/unit\n/a,1\n/b,2",
    ],
)
def test_no_other_cell_disturbs_the_url_column(text):
    assert parse_url_list(text.encode()) == ["/a", "/b"]


@pytest.mark.parametrize("rows_before", [0, 1])
def test_an_unclosed_quote_does_not_swallow_the_rows_after_it(rows_before):
    with pytest.raises(BadRequestError, match=f"line {2 + rows_before} "):
        parse_url_list(b"url,name\n" + b"/a,Rug\n" * rows_before + b'/b,"Lamp\n/c,Chair\n')


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf", b"\n"])
def test_an_empty_list_has_no_urls(data):
    assert parse_url_list(data) == []
