"""The built-in list. The first entry that matches wins, so imitators precede what they imitate.

A token must never appear in a person's browser. Many apps put their brand in the User-Agent of
their in-app browser, so match the name of the robot and not that of the company.
"""

from typing import Literal, NamedTuple

from prerender_core.settings.serving import Device

UNLISTED = "unlisted"
"""The name of every client that calls itself a crawler, but is on no list."""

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
    """Lower-case text to find in the User-Agent. ^ stands for its start, and $ for its end."""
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
    _bot("preview", "facebook", "facebookexternalhit", "facebot", "meta-externalhit"),
    _bot("preview", "twitterbot"),
    _bot("preview", "linkedinbot"),
    _bot("preview", "slackbot"),
    _bot("preview", "discordbot"),
    _bot("preview", "whatsapp", "^whatsapp/", "^whatsapp$"),
    _bot("preview", "pinterestbot", "pinterestbot", "pinterest.com/bot"),
    _bot("preview", "redditbot"),
    _bot("preview", "skype", "skypeuripreview"),
    _bot("preview", "microsoftpreview"),
    _bot("preview", "snapchat", "snap url preview", "snapurlpreview"),
    _bot("preview", "bluesky", "bluesky cardyb", "blueskypreviewbot", "^bluesky/$"),
    _bot("preview", "mastodon", "^mastodon/", "(mastodon/"),
    _bot("preview", "flipboard", "flipboardproxy"),
    _bot("preview", "kakaotalk", "kakaotalk-scrap"),
    _bot("preview", "vkshare", "vkshare", "vkrobot"),
    _bot("preview", "embedly"),
    _bot("preview", "iframely"),
    _bot("preview", "quora", "quora link preview", "quora-bot"),
    _bot("preview", "line", "linespider", "line-poker/"),
    _bot("preview", "viber", "^viber$"),
    _bot("preview", "dingtalk", "dingtalkbot"),
    _bot("preview", "groupme", "groupmebot"),
    _bot("preview", "keybase", "keybasebot"),
    _bot("preview", "mattermost", "mattermost-bot"),
    _bot("preview", "rocket.chat", "rocket.chat/"),
    _bot("preview", "zulip", "zulipurlpreview"),
    _bot("preview", "chatwork", "chatwork linkpreview"),
    _bot("preview", "matrix", "^synapse (bot"),
    _bot("preview", "misskey", "summalybot"),
    _bot("preview", "lemmy", "^lemmy/"),
    _bot("preview", "friendica", "^friendica ", "^friendica/"),
    _bot("preview", "pleroma", "^pleroma ", "^akkoma "),
    _bot("preview", "discourse", "discourse forum onebox"),
    _bot("preview", "steam", "steamchaturllookup"),
    _bot("preview", "odnoklassniki", "odklbot"),
    _bot("preview", "hatena", "^hatena"),
    _bot("preview", "tumblr", "^tumblr/14."),
    _bot("preview", "medium", "mediumbot"),
    _bot("preview", "xing", "xing bot", "xing-contenttabreceiver"),
    _bot("preview", "buffer", "bufferlinkpreviewbot", "bufferbot"),
    _bot("preview", "loomly", "loomlybot"),
    _bot("preview", "bitly", "bitlybot"),
    _bot("preview", "notion", "makenotion.com", "notionembedder"),
    _bot("preview", "evernote", "evernoterichlinkbot"),
    _bot("preview", "clickup", "clickuplinkunfurler"),
    _bot("preview", "coda", "codabot"),
    _bot("preview", "yahoo-preview", "yahoo link preview"),
    _bot(
        "preview", "google-preview", "google-pagerenderer", "google web preview", "googlemessages"
    ),
    _bot("preview", "google-snippet", "developers.google.com/+/web/snippet"),
    _bot("preview", "goodreads", "compatible; goodreads;"),
    _bot("preview", "ning", "^ning/"),
    _bot("preview", "opengraph.io"),
    _bot("shopping", "storebot-google", proof=_GOOGLE),
    _bot("shopping", "adsbot-google", proof=_GOOGLE),
    _bot("shopping", "mediapartners-google", proof=_GOOGLE),
    _bot("shopping", "adidxbot", proof=_BING),
    _bot("shopping", "facebookcatalog"),
    _bot("shopping", "meta-externalads"),
    _bot("shopping", "amazonproductdiscovery", "amazonproductdiscovery", "amazonsellerinitiated"),
    _bot("shopping", "idealo", "idealo-bot"),
    _bot("shopping", "yandexmarket", proof=_YANDEX),
    _bot("shopping", "geedo", "geedobot", "geedoproductsearch", "geedoshop"),
    _bot("shopping", "channel3", "channel3bot"),
    _bot("shopping", "criteo", "criteobot"),
    _bot("shopping", "klarna", "klarnabot"),
    _bot("shopping", "trovit", "trovitbot"),
    _bot("ai", "gptbot", proof=_openai("gptbot")),
    _bot("ai", "oai-searchbot", proof=_openai("searchbot")),
    _bot("ai", "chatgpt-user", proof=_openai("chatgpt-user")),
    _bot("ai", "claude-searchbot", proof=_ANTHROPIC),
    # Claude Code uses this name too, but fetches from its user's own machine.
    _bot("ai", "claude-user", "claude-code/"),
    _bot("ai", "claude-user", proof=_ANTHROPIC),
    _bot("ai", "claudebot", "claudebot", "claude-web", "anthropic-ai", proof=_ANTHROPIC),
    _bot(
        "ai",
        "perplexity-user",
        "perplexity-user",
        "perplexityuser",
        proof=_perplexity("perplexity-user"),
    ),
    _bot("ai", "perplexitybot", proof=_perplexity("perplexitybot")),
    _bot("ai", "google-cloudvertexbot", proof=_GOOGLE),
    _bot("ai", "gemini-deep-research"),
    _bot("ai", "meta-externalagent"),
    _bot("ai", "meta-externalfetcher"),
    _bot("ai", "meta-webindexer"),
    _bot("ai", "mistralai-user"),
    _bot("ai", "mistralai-index"),
    _bot("ai", "duckassistbot"),
    _bot("ai", "amazonbot", "amazonbot", "amzn-searchbot", "amzn-user"),
    _bot("ai", "bytespider", "bytespider", "tiktokspider"),
    _bot("ai", "ccbot", "ccbot/"),
    _bot("ai", "cohere", "cohere-ai", "cohere-training-data-crawler"),
    _bot("ai", "youbot"),
    _bot("ai", "google-notebooklm", "google-notebooklm", "google-gemininotebook"),
    _bot("ai", "google-agent", "google-agent", "googleagent-"),
    _bot("ai", "facebookbot"),
    _bot("ai", "azureai-searchbot"),
    _bot("ai", "deepseekbot"),
    _bot("ai", "kimi", "kimi-user", "kimi-searchbot", "kimibot"),
    _bot("ai", "chatglm", "chatglm-spider"),
    _bot("ai", "pangubot"),
    _bot("ai", "sbintuitionsbot"),
    _bot("ai", "ai2bot"),
    _bot("ai", "kagi-fetcher"),
    _bot("ai", "iask", "iaskbot", "iaskspider"),
    _bot("ai", "phindbot"),
    _bot("ai", "linerbot"),
    _bot("ai", "manus", "manus-user"),
    _bot("ai", "devin", "; devin/"),
    _bot("ai", "tavilybot"),
    _bot("ai", "linkupbot"),
    _bot("ai", "shapbot"),
    _bot("ai", "exa", "exasearchbot"),
    _bot("ai", "firecrawl", "firecrawlagent"),
    _bot("ai", "apify", "apifybot", "apifywebsitecontentcrawler"),
    _bot("ai", "crawl4ai"),
    _bot("ai", "diffbot"),
    _bot("ai", "webzio", "webzio-extended", "omgili"),
    _bot("ai", "brightbot"),
    _bot("ai", "terracotta", "ceramicterracotta"),
    _bot("ai", "anomura"),
    _bot("ai", "novellum"),
    _bot("ai", "poggio", "poggio-citations"),
    _bot("ai", "bigsur.ai"),
    _bot("ai", "cloudflare-autorag", "cloudflare-autorag", "cloudflare-ai-search"),
    _bot("ai", "kendrabot"),
    _bot("ai", "atlassian", "atlassian-bot"),
    _bot("ai", "timpibot"),
    _bot("ai", "imagesiftbot"),
    _bot("ai", "laion", "laion-huggingface"),
    _bot("ai", "semantic-visions"),
    _bot("ai", "flyriverbot"),
    _bot("ai", "chitchat", "^linkreader/"),
    # These fetch from their user's own machine, so they have no addresses to verify.
    _bot("ai", "gemini-cli", "google-gemini-cli"),
    _bot("ai", "mcp-fetch", "^modelcontextprotocol/"),
    _bot("ai", "aider", "+https://aider.chat"),
    _bot("search", "google-inspectiontool", proof=_GOOGLE),
    _bot("search", "googleother", proof=_GOOGLE),
    _bot("search", "googlebot", proof=_GOOGLE),
    _bot("search", "bingbot", "bingbot", "bingpreview", "msnbot", proof=_BING),
    _bot("search", "applebot", proof=_APPLE),
    _bot("search", "duckduckbot"),
    _bot("search", "yandexbot", "yandex.com/bots", "yandexbot", proof=_YANDEX),
    _bot("search", "baiduspider", proof=_BAIDU),
    _bot("search", "yahoo", "yahoo! slurp", "y!j-"),
    _bot("search", "naver", "yeti/", "naverbot"),
    _bot("search", "seznambot", "seznambot", "seznamhomepagecrawler"),
    _bot("search", "sogou", "sogou web spider", "sogou news spider", "sogou pic spider"),
    _bot("search", "360spider"),
    _bot("search", "yisouspider"),
    _bot("search", "petalbot", "petalbot", "aspiegelbot"),
    _bot("search", "qwantbot", "qwantbot", "qwantify"),
    _bot("search", "mojeekbot"),
    _bot("search", "coccocbot", "coccocbot", "compatible; coccoc/", "^coccoc/"),
    _bot("search", "kagibot"),
    _bot("search", "archive.org", "archive.org_bot"),
    _bot("search", "google-read-aloud"),
    _bot("search", "google-favicon", "google favicon"),
    _bot("search", "google-structured-data"),
    _bot("search", "playstore-google"),
    _bot("search", "bravebot"),
    _bot("search", "mail.ru", "mail.ru_bot"),
    _bot("search", "daum", "daumoa", "compatible; daum/"),
    _bot("search", "zumbot"),
    _bot("search", "youdaobot"),
    _bot("search", "toutiaospider"),
    _bot("search", "goo", "ichiro/"),
    _bot("search", "yacybot"),
    _bot("search", "marginalia", "search.marginalia.nu"),
    _bot("search", "seekportbot"),
    _bot("search", "stractbot"),
    _bot("search", "ibou", "iboubot"),
    _bot("search", "openwebsearch", "ows.eu/owler"),
    _bot("search", "freespoke", "freespoke/"),
    _bot("search", "indeed", "indeedbot", "indeedjobbot"),
    _bot("search", "jooble", "jooblebot"),
    _bot("search", "linguee", "linguee bot"),
    _bot("search", "algolia", "algolia crawler"),
    _bot("search", "coveo", "coveobot"),
    _bot("search", "swiftype", "swiftbot"),
    _bot("search", "addsearch", "addsearchbot"),
    _bot("search", "sitesearch360"),
    _bot("search", "funnelback"),
    _bot("search", "matchory", "matchorysearch"),
    _bot("seo", "ahrefs", "ahrefsbot", "ahrefssiteaudit"),
    _bot("seo", "semrush", "semrushbot", "siteauditbot"),
    _bot("seo", "screaming-frog", "screaming frog seo spider"),
    _bot("seo", "moz", "rogerbot"),
    _bot("seo", "sitebulb"),
)

_CRAWLER_WORD = "(bot|crawler|crawl|spider|indexer|link ?preview|searchengine)([^a-z]|$)"
# Phones and apps have names such as Cubot and Tweetbot, so beside these the word is not enough.
_PERSONAL_DEVICE = (
    "mozilla/|opera|android|cfnetwork|iphone|ipad|[^a-z]ios[^a-z]|mac ?os|midp|build/"
)
_CRAWLER_CONVENTION = "compatible(?!; msie)|https?://|www[.]|[a-z]@[a-z]"
# Monitors and scanners are there to see what a person gets, even those that are named like a robot.
_MONITOR = (
    "monitor|uptime|downtime|status|health|synthetic|check|validat|verif|scan|secur|probe|inspect"
    "|accessib|error-page|critical css|appsignal|changedetection|deepnoc|dubbot|eyemon|freshping"
    "|honeybadger|isdown|lastmodbot|monsido|newrelic|nixstats|omtrbot|onlineornot|pingdom|prtg"
    "|redbot[.]org|testomato|vigil|wardbot|watchfor|wormly|yunguance"
    "|abevalbot|activecomply|experibot|freshbot|hanaleibot|pomothy|sleepbot|streamline3"
)
SELF_DESCRIBED = (
    f"^(?=.*{_CRAWLER_WORD})(?!.*({_MONITOR}))"
    f"((?=.*({_CRAWLER_CONVENTION}))|(?!.*({_PERSONAL_DEVICE})))"
)
"""Matches a lower-case User-Agent that plainly describes a crawler, in Python, nginx and JS."""
