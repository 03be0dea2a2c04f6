import pytest

from prerender_core.redaction import redact_text, redact_url


@pytest.mark.parametrize(
    ("target", "shown"),
    [
        ("/q?x-algolia-api-key=abc&page=2", "/q?x-algolia-api-key=REDACTED&page=2"),
        ("/p/7?ts=5&sig=9f", "/p/7?ts=5&sig=REDACTED"),
        ("/v1/pk_live_51Habc9DEFghi2JKLmno/items", "/v1/REDACTED/items"),
        ("/p?x=0123456789abcdef0123", "/p?x=REDACTED"),
        ("/g?v=%7B%22token%22%3A%22ab%22%7D", "/g?v=%7B%22token%22%3A%22REDACTED%22%7D"),
        ("/api/products/a-very-long-blue-mug-2000?author=ann&design=3", None),
    ],
)
def test_keys_are_hidden_and_ordinary_words_are_not(target, shown):
    assert redact_url(f"https://api.test{target}") == f"https://api.test{shown or target}"


def test_a_message_keeps_everything_but_the_secrets_of_its_urls():
    message = "GET https://ann:pw@api.test/a?access_token=s3: status 500"
    assert (
        redact_text(message) == "GET https://REDACTED@api.test/a?access_token=REDACTED: status 500"
    )
