import pytest

from control.sitemaps.robots import MAX_LENGTH, read_robots

SITE = "https://shop.example"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_robots_txt_as_people_save_it(encoding):
    robots = read_robots(["User-agent: *\r\nDisallow: /café/\r\n".encode(encoding)])
    assert not robots.can_fetch(f"{SITE}/caf%C3%A9/1", "*")
    assert robots.can_fetch(f"{SITE}/tea/1", "*")


def test_the_size_limit_leaves_no_half_of_a_rule():
    start, cut_off = b"User-agent: *\nDisallow: /cart\n", b"\nDisallow: /"
    content = start.ljust(MAX_LENGTH - len(cut_off), b"#") + cut_off + b"account\n"
    robots = read_robots(content[at : at + 8192] for at in range(0, len(content), 8192))
    assert not robots.can_fetch(f"{SITE}/cart", "*")
    assert robots.can_fetch(f"{SITE}/account", "*")
