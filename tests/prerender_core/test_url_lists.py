import pytest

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
