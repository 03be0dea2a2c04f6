"""A message's two forms, and one attempt to post it. No error ever quotes the webhook's URL."""

import html

import aiohttp
from yarl import URL

from control.alerts.rules import RECOVERED, DeliveryFailure
from prerender_core.documents import as_document
from prerender_core.origin_client import OWN_NAME, open_session
from prerender_core.settings.schema import Settings
from protos.alerts_pb2 import Alert

TIMEOUT = aiohttp.ClientTimeout(total=10)

_SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")
_ABOUT_THE_MESSAGE = (400, 413, 422)
_FIELDS = ("id", "kind", "subject", "state", "title", "detail", "at")


async def post(alert: Alert, settings: Settings, console: str | None) -> DeliveryFailure | None:
    """`console` is the URL at which this control plane serves the console, if it does."""
    alerts = settings.alerts
    assert alerts.webhook is not None
    url = URL(alerts.webhook.get_secret_value(), encoded=True)
    base = str(alerts.console_url or console or "").rstrip("/")
    link = base and f"{base}/#/{alert.page}"
    sites = [site.url.authority for site in settings.served.all]
    is_slack = alerts.format == "slack" or (alerts.format == "auto" and url.host in _SLACK_HOSTS)
    body = (for_slack if is_slack else as_json)(alert, sites, link)
    try:
        async with (
            open_session(timeout=TIMEOUT, headers={"User-Agent": OWN_NAME}) as session,
            session.post(url, json=body, allow_redirects=False) as response,
        ):
            status, asked = response.status, response.headers.get("Retry-After", "")[:9]
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return DeliveryFailure(f"the webhook did not answer ({type(error).__name__})")
    if status // 100 == 2:
        return None
    retry_after = float(asked) if asked.isdecimal() else 0.0
    return DeliveryFailure(
        f"the webhook answered {status}", retry_after, status in _ABOUT_THE_MESSAGE
    )


def as_json(alert: Alert, sites: list[str], link: str) -> dict[str, object]:
    document = as_document(alert)
    return {name: document[name] for name in _FIELDS} | {"sites": sites, "link": link}


def for_slack(alert: Alert, sites: list[str], link: str) -> dict[str, object]:
    """Escape what Slack would take for a link or a mention, since a detail may quote a page."""
    mark = ":white_check_mark:" if alert.state == RECOVERED else ":rotating_light:"
    where = sites[0] + (f" and {len(sites) - 1} more" if len(sites) > 1 else "")
    title, detail, link = (
        html.escape(text, quote=False) for text in (f"{where}: {alert.title}", alert.detail, link)
    )
    lines = (f"{mark} *{title}*", detail, link and f"<{link}|Open the console>")
    return {"text": "\n".join(filter(None, lines))}
