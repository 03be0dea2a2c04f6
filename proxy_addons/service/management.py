"""Prerender.io's management calls. Each takes the fields of a JSON body and gives the reply's."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, get_args

import grpc
from google.protobuf.message import Message

from prerender_core.rpc import CLIENT_HEADER, bearer
from prerender_core.settings.serving import Device
from protos import service_pb2 as pb
from protos.service_pb2_grpc import ManagementStub
from proxy_addons.service.replies import RejectedError, bad_request

TIMEOUT = 30.0
MAX_URLS = 1000

type Fields = Mapping[str, object]


class ManagementClient:
    """The control plane's Management service, with its errors as rejections."""

    def __init__(self, channel: grpc.aio.Channel, token: str) -> None:
        self._stub = ManagementStub(channel)
        self._metadata = (*bearer(token), (CLIENT_HEADER, "service listener"))

    async def call(self, method: str, request: Message, timeout: float = TIMEOUT) -> Any:
        try:
            call = getattr(self._stub, method)
            return await call(request, metadata=self._metadata, timeout=timeout)
        except grpc.aio.AioRpcError as error:
            details = error.details() or ""
            if error.code() is grpc.StatusCode.INVALID_ARGUMENT:
                raise bad_request(details) from None
            if error.code() is not grpc.StatusCode.FAILED_PRECONDITION:
                details = "the control plane is not answering; try again later"
            raise RejectedError(503, "unavailable", details) from None


async def recache(control: ManagementClient, fields: Fields) -> object:
    """Queue URLs. Each is rendered for every device at once, so `adaptiveType` is ignored."""
    urls = fields.get("urls") or [_text(fields, "url", required=True)]
    if not (isinstance(urls, list) and all(isinstance(url, str) for url in urls)):
        raise bad_request("urls must be a list of strings")
    if len(urls) > MAX_URLS:
        raise bad_request(f"urls has {len(urls):,} entries; send at most {MAX_URLS:,} at a time")
    done = await control.call("Recache", pb.RecacheRequest(urls=urls))
    if not done.queued:
        raise bad_request(f"nothing was queued: {done.refused[urls[0]]}")
    return {"queued": done.queued, "refused": dict(done.refused)}


async def sitemap(control: ManagementClient, fields: Fields) -> object:
    url = _text(fields, "url", required=True)
    await control.call("FollowSitemap", pb.FollowSitemapRequest(url=url))
    return {"following": url}


async def search(control: ManagementClient, fields: Fields) -> object:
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


async def clear(control: ManagementClient, fields: Fields) -> object:
    await control.call("Clear", pb.ClearRequest(pattern=_text(fields, "query", required=True)))
    return {"status": "queued"}


async def change_speed(control: ManagementClient, fields: Fields) -> object:
    raise bad_request("this call is not supported; set render.max_per_second")


CALLS: dict[str, Callable[[ManagementClient, Fields], Awaitable[object]]] = {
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
