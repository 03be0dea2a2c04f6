"""Prerender.io's management calls. Each takes the fields of a JSON body and gives the reply's."""

from collections.abc import Awaitable, Callable, Mapping
from typing import get_args

from prerender_core.settings.serving import Device
from protos import service_pb2 as pb
from proxy_addons.service.control import Control
from proxy_addons.service.rejection import bad_request

MAX_URLS = 1000

type Fields = Mapping[str, object]


async def recache(control: Control, fields: Fields) -> object:
    """A URL is rendered for every device at once, so `adaptiveType` makes no difference."""
    urls = fields.get("urls") or [_text(fields, "url", required=True)]
    if not (isinstance(urls, list) and all(isinstance(url, str) for url in urls)):
        raise bad_request("urls must be a list of strings")
    if len(urls) > MAX_URLS:
        raise bad_request(f"urls has {len(urls):,} entries; send at most {MAX_URLS:,} at a time")
    done = await control.call("Recache", pb.RecacheRequest(urls=urls))
    if not done.queued:
        raise bad_request(f"nothing was queued: {done.refused[urls[0]]}")
    return {"queued": done.queued, "refused": dict(done.refused)}


async def sitemap(control: Control, fields: Fields) -> object:
    url = _text(fields, "url", required=True)
    await control.call("FollowSitemap", pb.FollowSitemapRequest(url=url))
    return {"following": url}


async def search(control: Control, fields: Fields) -> object:
    start, device = str(fields.get("start") or 0), _text(fields, "adaptiveType")
    if not (start.isdecimal() and len(start) < 10):
        raise bad_request("start must be a whole number")
    if device not in ("", *get_args(Device)):
        raise bad_request(f"adaptiveType must be {', '.join(get_args(Device))}")
    query, exact = _text(fields, "query"), _text(fields, "exactMatch")
    asked = pb.FindPagesRequest(query=query, exact=exact, device=device, start=int(start))
    return [
        {
            "url": page.url,
            "adaptiveType": page.device,
            "renderedAt": page.rendered_at.ToJsonString(),
            "freshUntil": page.fresh_until.ToJsonString(),
        }
        for page in (await control.call("FindPages", asked)).pages
    ]


async def clear(control: Control, fields: Fields) -> object:
    await control.call("Clear", pb.ClearRequest(pattern=_text(fields, "query", required=True)))
    return {"status": "queued"}


async def change_speed(control: Control, fields: Fields) -> object:
    raise bad_request("this call is not supported; set render.max_per_second")


CALLS: dict[str, Callable[[Control, Fields], Awaitable[object]]] = {
    "recache": recache,
    "sitemap": sitemap,
    "search": search,
    "cache-clear": clear,
    "change-recache-speed": change_speed,
}


def _text(fields: Fields, name: str, *, required: bool = False) -> str:
    value = fields.get(name) or ""
    if not isinstance(value, str) or (required and not value.strip()):
        raise bad_request(f"the body needs {name}, as a string")
    return value.strip()
