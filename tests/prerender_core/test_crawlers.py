import pytest

from prerender_core.crawlers.classify import Classifier
from prerender_core.crawlers.known import KNOWN_CRAWLERS
from prerender_core.errors import OperatorError
from prerender_core.origin_client import USER_AGENT
from prerender_core.settings.loading import check_settings

PHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148"
DESKTOP = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/140.0.0.0 Safari/537.36"


def classify(agent, **crawlers):
    found = Classifier(check_settings({"crawlers": crawlers}).crawlers).classify(agent.encode())
    return found and found[:3]


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (f"{DESKTOP} (compatible; Googlebot/2.1)", ("googlebot", "search", "desktop")),
        (f"{PHONE} (compatible; Googlebot/2.1)", ("googlebot", "search", "mobile")),
        (f"{DESKTOP} Storebot-Google/1.0", ("storebot-google", "shopping", "desktop")),
        ("Claude-User/1.0; +Claude-User@anthropic.com", ("claude-user", "ai", "desktop")),
        ("TelegramBot (like TwitterBot)", ("telegrambot", "preview", "desktop")),
        ("WhatsApp/2.24.1 A", ("whatsapp", "preview", "desktop")),
        ("Mozilla/5.0 (iPad; Mobile) Applebot/0.1", ("applebot", "search", "tablet")),
    ],
)
def test_a_crawler_is_known_by_name_kind_and_device(agent, expected):
    assert classify(agent) == expected


@pytest.mark.parametrize(
    "agent",
    [
        *(f"{PHONE} {app}" for app in ("Instagram 330.0", "[FBAN/FBIOS]", "NAVER(inapp; search)")),
        *(f"{PHONE} {app}" for app in ("Flipboard/4.3", "[Pinterest/iOS]", "[LinkedInApp]")),
        *(f"{PHONE} {app}" for app in ("WhatsApp/2.24", "DuckDuckGo/7", "YandexSearch/23.1")),
        *("curl/8.5.0", "python-requests/2.32", "kube-probe/1.30", "ELB-HealthChecker/2.0", ""),
        "Mozilla/5.0 (Linux; Android 12; CUBOT P80) Chrome/120.0 Mobile Safari/537.36",
        "Dalvik/2.1.0 (Linux; U; Android 13; CUBOT KINGKONG 9 Build/TP1A)",
        "Mozilla/5.0 (Linux; Android 11; Spider X8) Chrome/120.0 Mobile Safari/537.36",
        "Mozilla/4.0 (compatible; MSIE 8.0; Windows NT 6.1; Crawler Toolbar 5)",
        *("Tweetbot/7 CFNetwork/1490 Darwin/23.2.0", f"{PHONE} Viber/22.1", "Botanica/2.0"),
        *("Mozilla/5.0 (compatible; UptimeRobot/2.0)", "AcmeStatusBot/1 (+https://acme.example)"),
        f"{DESKTOP} Googlebot/2.1 Prerender",
        USER_AGENT,
    ],
)
def test_apps_libraries_health_checks_and_renderers_are_not(agent):
    assert classify(agent) is None


@pytest.mark.parametrize(
    "agent",
    [
        "AcmeBot/1.0",
        "acme-crawler",
        "Acme Link Preview 2",
        f"{DESKTOP} (compatible; AcmeSpider/3)",
        f"{DESKTOP} Acmebot (+https://acme.example/about)",
        f"{DESKTOP} acme_bot (team@acme.example)",
    ],
)
def test_a_client_that_calls_itself_a_crawler_is_an_unlisted_one(agent):
    assert classify(agent) == ("unlisted", "search", "desktop")
    assert classify(agent, ignore="unlisted") is None
    assert classify(agent, extra=[{"name": "acme"}])[0] == "acme"


def test_an_ignored_crawler_does_not_come_back_as_an_unlisted_one():
    assert classify("GPTBot/1.2", ignore="gptbot") is None


def test_an_agent_on_its_users_machine_has_no_addresses_to_verify():
    find = Classifier(check_settings({}).crawlers).classify
    hosted, local = find(b"Claude-User/1.0"), find(b"Claude-User (claude-code/2.1.9)")
    assert (hosted.name, bool(hosted.proof)) == ("claude-user", True)
    assert (local.name, local.proof, local.listed) == ("claude-user", None, True)


def test_no_entry_is_hidden_by_an_earlier_one():
    for known in KNOWN_CRAWLERS:
        for token in known.tokens:
            assert classify(token.strip("^$"))[0] == known.name


def test_the_operator_adds_and_ignores():
    extra = [{"name": "Partner", "match": "Feed(Reader", "device": "mobile"}]
    assert classify("feed(reader/1", extra=extra) == ("partner", "search", "mobile")
    assert classify("GPTBot/1.2", ignore="ai") is classify("bingbot", ignore="BingBot") is None
    with pytest.raises(OperatorError, match="did you mean googlebot"):
        classify("", ignore="goglebot")
