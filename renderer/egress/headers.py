"""What is passed on each way, and what the browser may keep for later renders."""

import re

from multidict import CIMultiDict, MultiMapping
from yarl import URL

# A deploy may change a script without renaming it. This is how long the old one can linger.
MUTABLE_ASSET_SECONDS = 60

_HOP_BY_HOP = {"connection", "keep-alive", "proxy-connection", "te", "trailer", "upgrade"}
# Bodies are decoded on the way, so each side gets framing of its own.
_FRAMING = {"content-length", "transfer-encoding"}
_NOT_SENT = _HOP_BY_HOP | _FRAMING | {"accept-encoding", "host", "proxy-authorization"}
# What a browser would remember about a host beyond the end of a render.
_REMEMBERED = {"accept-ch", "alt-svc", "critical-ch", "nel", "strict-transport-security"}
_NOT_RETURNED = _HOP_BY_HOP | _FRAMING | _REMEMBERED | {"content-encoding", "expires"}


def request_headers(browser: MultiMapping[str]) -> CIMultiDict[str]:
    return CIMultiDict(
        (name, value)
        for name, value in browser.items()
        if name.lower() not in _NOT_SENT and not name.lower().startswith("sec-websocket-")
    )


def response_headers(
    status: int, upstream: MultiMapping[str], *, as_data: bool
) -> CIMultiDict[str]:
    headers = CIMultiDict(item for item in upstream.items() if item[0].lower() not in _NOT_RETURNED)
    if status == 304:  # only ever of a script or stylesheet, which keeps the lifetime it was given
        headers.popall("Cache-Control", None)
    else:
        headers["Cache-Control"] = "no-store" if as_data else _cache_control(status, upstream)
    return headers


def is_for_data(url: URL, request: MultiMapping[str]) -> bool:
    """Whether the answer is data even if it is labelled a script: a fetch, or JSONP."""
    is_fetch = request.get("Sec-Fetch-Dest") == "empty" and "Sec-Purpose" not in request
    return is_fetch or "callback=" in url.raw_query_string.lower()


def is_script_or_style(content_type: str) -> bool:
    return content_type.partition(";")[0].strip().lower().endswith(("script", "/css"))


def _cache_control(status: int, headers: MultiMapping[str]) -> str:
    """Scripts and stylesheets are shared between renders. Documents and data never are."""
    asked = ",".join(headers.getall("Cache-Control", ())).lower()
    is_personal = "Set-Cookie" in headers or "private" in asked or "no-store" in asked
    if status != 200 or is_personal or not is_script_or_style(headers.get("Content-Type", "")):
        return "no-store"
    max_age = re.search(r"\bmax-age=(\d{1,10})", asked)
    if max_age is None or "no-cache" in asked:
        return "no-cache"
    seconds = int(max_age[1])
    return f"max-age={seconds if 'immutable' in asked else min(seconds, MUTABLE_ASSET_SECONDS)}"
