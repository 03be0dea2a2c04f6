"""The built-in list. The first entry that matches wins, so imitators precede what they imitate.

A token must never appear in a person's browser. Many apps put their brand in the User-Agent of
their in-app browser, so match the name of the robot and not that of the company.
"""

from typing import Literal, NamedTuple

from prerender_core.settings.serving import Device

Kind = Literal["search", "shopping", "preview", "ai", "seo"]


class Proof(NamedTuple):
    """Where a crawler's requests come from. Either kind of evidence is enough."""

    ranges: tuple[str, ...] = ()
    """Address ranges, or the URLs of files that list them."""
    domains: tuple[str, ...] = ()
    """Domains under which its addresses resolve."""


class KnownCrawler(NamedTuple):
    name: str
    kind: Kind
    tokens: tuple[str, ...]
    """Lower-case text to find in the User-Agent. A leading ^ means at its very start."""
    proof: Proof | None = None
    device: Device | None = None


def _bot(kind: Kind, name: str, *tokens: str, proof: Proof | None = None) -> KnownCrawler:
    return KnownCrawler(name, kind, tokens or (name,), proof)


_GOOGLE_FILES = ("common-crawlers", "special-crawlers", "user-triggered-fetchers-google")
_GOOGLE = Proof(
    tuple(
        f"https://developers.google.com/static/crawling/ipranges/{file}.json"
        for file in _GOOGLE_FILES
    ),
    ("googlebot.com", "google.com"),
)
_BING = Proof(("https://www.bing.com/toolbox/bingbot.json",), ("search.msn.com",))
_APPLE = Proof(("https://search.developer.apple.com/applebot.json",), ("applebot.apple.com",))
_YANDEX = Proof(domains=("yandex.ru", "yandex.net", "yandex.com"))
_BAIDU = Proof(domains=("baidu.com", "baidu.jp"))
_ANTHROPIC = Proof(("https://claude.com/crawling/bots.json",))


def _openai(file: str) -> Proof:
    return Proof((f"https://openai.com/{file}.json",))


def _perplexity(file: str) -> Proof:
    return Proof((f"https://www.perplexity.ai/{file}.json",))


KNOWN_CRAWLERS = (
    _bot("preview", "telegrambot"),
    _bot("preview", "imessage", "facebot twitterbot"),
    _bot("preview", "facebook", "facebookexternalhit", "facebot"),
    _bot("preview", "twitterbot"),
    _bot("preview", "linkedinbot"),
    _bot("preview", "slackbot"),
    _bot("preview", "discordbot"),
    _bot("preview", "whatsapp", "^whatsapp/"),
    _bot("preview", "pinterestbot", "pinterestbot", "pinterest.com/bot"),
    _bot("preview", "redditbot"),
    _bot("preview", "skype", "skypeuripreview"),
    _bot("preview", "microsoftpreview"),
    _bot("preview", "snapchat", "snap url preview"),
    _bot("preview", "bluesky", "bluesky cardyb"),
    _bot("preview", "mastodon", "^mastodon/", "(mastodon/"),
    _bot("preview", "flipboard", "flipboardproxy"),
    _bot("preview", "kakaotalk", "kakaotalk-scrap"),
    _bot("preview", "vkshare"),
    _bot("preview", "embedly"),
    _bot("preview", "iframely"),
    _bot("preview", "quora", "quora link preview", "quora-bot"),
    _bot("shopping", "storebot-google", proof=_GOOGLE),
    _bot("shopping", "adsbot-google", proof=_GOOGLE),
    _bot("shopping", "mediapartners-google", proof=_GOOGLE),
    _bot("shopping", "adidxbot", proof=_BING),
    _bot("shopping", "facebookcatalog"),
    _bot("shopping", "meta-externalads"),
    _bot("shopping", "amazonproductdiscovery"),
    _bot("shopping", "idealo", "idealo-bot"),
    _bot("shopping", "yandexmarket", proof=_YANDEX),
    _bot("ai", "gptbot", proof=_openai("gptbot")),
    _bot("ai", "oai-searchbot", proof=_openai("searchbot")),
    _bot("ai", "chatgpt-user", proof=_openai("chatgpt-user")),
    _bot("ai", "claude-searchbot", proof=_ANTHROPIC),
    _bot("ai", "claude-user", proof=_ANTHROPIC),
    _bot("ai", "claudebot", proof=_ANTHROPIC),
    _bot("ai", "perplexity-user", proof=_perplexity("perplexity-user")),
    _bot("ai", "perplexitybot", proof=_perplexity("perplexitybot")),
    _bot("ai", "google-cloudvertexbot", proof=_GOOGLE),
    _bot("ai", "gemini-deep-research"),
    _bot("ai", "meta-externalagent"),
    _bot("ai", "meta-externalfetcher"),
    _bot("ai", "meta-webindexer"),
    _bot("ai", "mistralai-user"),
    _bot("ai", "duckassistbot"),
    _bot("ai", "amazonbot", "amazonbot", "amzn-searchbot", "amzn-user"),
    _bot("ai", "bytespider"),
    _bot("ai", "ccbot", "ccbot/"),
    _bot("ai", "cohere", "cohere-ai", "cohere-training-data-crawler"),
    _bot("ai", "youbot"),
    _bot("search", "google-inspectiontool", proof=_GOOGLE),
    _bot("search", "googleother", proof=_GOOGLE),
    _bot("search", "googlebot", proof=_GOOGLE),
    _bot("search", "bingbot", "bingbot", "bingpreview", "msnbot", proof=_BING),
    _bot("search", "applebot", proof=_APPLE),
    _bot("search", "duckduckbot"),
    _bot("search", "yandexbot", "yandex.com/bots", "yandexbot", proof=_YANDEX),
    _bot("search", "baiduspider", proof=_BAIDU),
    _bot("search", "yahoo", "yahoo! slurp"),
    _bot("search", "naver", "yeti/"),
    _bot("search", "seznambot"),
    _bot("search", "sogou", "sogou web spider"),
    _bot("search", "360spider"),
    _bot("search", "yisouspider"),
    _bot("search", "petalbot"),
    _bot("search", "qwantbot", "qwantbot", "qwantify"),
    _bot("search", "mojeekbot"),
    _bot("search", "coccocbot"),
    _bot("search", "kagibot"),
    _bot("search", "archive.org", "archive.org_bot"),
    _bot("seo", "ahrefs", "ahrefsbot", "ahrefssiteaudit"),
    _bot("seo", "semrush", "semrushbot", "siteauditbot"),
    _bot("seo", "screaming-frog", "screaming frog seo spider"),
    _bot("seo", "moz", "rogerbot"),
    _bot("seo", "sitebulb"),
)
