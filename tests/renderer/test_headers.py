import pytest

from renderer.headers import MAX_HEADER_LENGTH, safe_headers, security_headers


def test_only_resource_hints_are_taken_out_of_a_link_header():
    kept = '</a,preload>; rel="canonical", </de>; rel=alternate; hreflang=de; title="a, b"'
    hints = '</app.js>; rel=preload; as=script, </b.js>; REL="modulepreload"'
    assert safe_headers([("link", f"{hints}, {kept}"), ("Link", hints)]) == [("Link", kept)]


def test_a_long_list_of_alternates_is_split_and_not_lost():
    links = [f"<https://shop.test/{n}/mug>; rel=alternate; hreflang=x-{n}" for n in range(100)]
    values = [value for _, value in safe_headers([("Link", ", ".join(links))])]
    assert ", ".join(values) == ", ".join(links)
    assert max(map(len, values)) <= MAX_HEADER_LENGTH


def test_security_headers_come_from_the_origin_alone():
    sent = [("strict-transport-security", "max-age=9"), ("Set-Cookie", "a=1")]
    assert security_headers(sent, b"") == [("Strict-Transport-Security", "max-age=9")]
    assert safe_headers(sent) == []


@pytest.mark.parametrize(
    ("policy", "html", "served"),
    [
        ("default-src 'self';", b"<p>", "default-src 'self';"),
        ("frame-ancestors 'none'", b"<style>", "frame-ancestors 'none'"),
        ("default-src 'self'", b"<style>", "default-src 'self'; style-src 'self' 'unsafe-inline'"),
        ("style-src 'nonce-a' 'sha256-b'", b"<style>", "style-src 'unsafe-inline'"),
        ("script-src 'nonce-a' 'unsafe-inline'", b"<style>", "script-src 'none'"),
        ("img-src 'none'", b"background-image:url(data:", "img-src data:"),
    ],
)
def test_a_content_policy_lets_the_snapshots_styles_in_and_nothing_else(policy, html, served):
    name = "Content-Security-Policy"
    assert security_headers([(name, policy)], html) == [(name, served)]
