"""Which of the service's calls a request is, and who may make it."""

import asyncio
import hmac
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl

import orjson
import structlog
from aiohttp import web

from prerender_core.old_service import SENDER_HEADER
from prerender_core.origin_client import LOOP_HEADER, OWN_NAME, read_bounded
from prerender_core.settings.live import LiveSettings
from prerender_core.sites import ForeignUrlError
from prerender_core.tokens import ADMIN, claimed_holder, token_for
from prerender_core.urls import InvalidUrlError
from protos import service_pb2 as pb
from proxy_addons.policy.access_log import AccessLog
from proxy_addons.policy.messages import Refusal
from proxy_addons.policy.router import RequestRouter
from proxy_addons.service import management, orders, replies
from proxy_addons.service.management import ManagementClient
from proxy_addons.service.orders import ServiceOrder
from proxy_addons.service.pages import PageService, request_for
from proxy_addons.service.replies import RejectedError, bad_request

MAX_BODY_BYTES = 4 << 20

_RENDERTRON_CALLS = ("render/", "screenshot/", "invalidate", "_ah/")

log = structlog.get_logger()


class TokenCheck:
    """Admits a caller that has `service.token` or the admin token."""

    def __init__(self, settings: LiveSettings, token: str) -> None:
        self._settings = settings
        self._own = token_for("proxy", token)

    def check_reader(self, headers: Mapping[str, str]) -> None:
        """Check a request for a page. An open listener ignores middleware's old token."""
        if not self._settings.current.service.is_open:
            self.check(headers)

    def check(self, headers: Mapping[str, str], also_offered: object = None) -> None:
        offered = [it for it in (also_offered, *_tokens_in(headers)) if it and isinstance(it, str)]
        if not offered:
            raise RejectedError(403, "no-x-prerender-token-provided")
        if not any(map(self._is_valid, offered)):
            raise RejectedError(401, "invalid-x-prerender-token-provided")

    def _is_valid(self, offered: str) -> bool:
        if not offered.isascii():
            return False
        ours = self._settings.current.service.token
        if ours and hmac.compare_digest(offered, ours.get_secret_value()):
            return True
        # A proxy may never be given the admin token, but its own is derived from that.
        is_underived = claimed_holder(offered) == ADMIN
        return is_underived and hmac.compare_digest(token_for("proxy", offered), self._own)


def _tokens_in(headers: Mapping[str, str]) -> Iterator[str | None]:
    yield headers.get("X-Prerender-Token")
    scheme, _, credentials = headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield credentials
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = b64decode(credentials).decode().partition(":")
            yield password or user


@dataclass(eq=False)
class ServiceHandler:
    _settings: LiveSettings
    _router: RequestRouter
    _access_log: AccessLog
    _access: TokenCheck
    _pages: PageService
    _control: ManagementClient

    async def handle(self, http: web.BaseRequest) -> web.Response:
        target = orders.in_ascii(http.raw_path.encode(errors="surrogateescape")).lstrip("/")
        is_rendertron = target.startswith(_RENDERTRON_CALLS)
        try:
            response = await self._route(http, target)
        except InvalidUrlError as error:
            response = self._reject(http, self._rejection_of(error, is_rendertron))
        except RejectedError as rejected:
            response = self._reject(http, rejected)
        except Exception:
            log.exception("connection_crashed")
            raise
        replies.sign(response, http.headers, is_rendertron=is_rendertron)
        return response

    async def _route(self, http: web.BaseRequest, target: str) -> web.Response:
        """Route by hand, because aiohttp's router would unescape the path and resolve its parts."""
        path = target.partition("?")[0].rstrip("/")
        name, _, rest = target.partition("/")
        if path == "_ah/health":
            return web.Response(text="OK")
        if LOOP_HEADER in http.headers or OWN_NAME in http.headers.get("User-Agent", ""):
            raise RejectedError(508, "loop", f"let requests with {LOOP_HEADER} reach the site")
        if http.headers.get(SENDER_HEADER) == OWN_NAME:
            raise RejectedError(508, "loop", "old_service.url leads back to this listener")
        if call := management.CALLS.get(path):
            fields = await self._fields_of(http)
            self._access.check(http.headers, fields.get("prerenderToken"))
            return web.json_response(await call(self._control, fields))
        if name == "cache-clear-status":
            self._access.check(http.headers, orders.unescaped(path.partition("/")[2]))
            clearing = await self._control.call("GetClearing", pb.GetClearingRequest())
            running = clearing.running
            return web.json_response({"running": running}, status=403 if running else 200)
        if "invalidate" in (name, path):
            return await self._invalidate(http, "" if path == "invalidate" else rest)
        self._access.check_reader(http.headers)
        return await self._fill(http, await self._order_in(http, target))

    async def _order_in(self, http: web.BaseRequest, target: str) -> ServiceOrder:
        path, _, query = target.partition("?")
        path = path.removesuffix("/")
        name, _, rest = target.partition("/")
        settings = self._settings.current.service
        if http.method == "POST" and path == "render":
            return orders.from_prerender_options(await self._fields_of(http))
        if name == "screenshot":
            return orders.from_rendertron(rest, picture=True)
        if http.method not in ("GET", "HEAD"):
            raise RejectedError(405, "method", "ask for a page with GET")
        if path == "render":
            return orders.from_prerender_options(dict(parse_qsl(query, errors="surrogateescape")))
        if name == "render":
            return orders.from_rendertron(rest)
        if name == "p":
            return orders.from_cdn(rest, http.headers, settings)
        return orders.from_prerender_path(target, http.headers, settings)

    async def _fill(self, http: web.BaseRequest, order: ServiceOrder) -> web.Response:
        settings = self._settings.current
        site, target = orders.place_of(order, settings.served)
        request = request_for(order, site, target, [*http.raw_headers], http.remote or "")
        if order.picture:
            return replies.of_answer(await self._pages.picture(order, order.picture, site, request))
        answer = await self._pages.answer(order, site, request)
        is_node = http.headers.get("X-Prerender-Int-Type") == "Node"
        ascii_only = settings.service.ascii_only
        if ascii_only or (ascii_only is None and is_node):
            longer_than = 0 if ascii_only else replies.NODE_PIECE_BYTES
            answer = await asyncio.to_thread(replies.in_ascii, answer, longer_than)
        return replies.of_answer(answer)

    async def _invalidate(self, http: web.BaseRequest, text: str) -> web.Response:
        self._access.check(http.headers)
        # Middleware adds its token to whatever a visitor asks for, and resolves `/../invalidate`.
        agent = http.headers.get("User-Agent", "").encode(errors="replace")
        if "X-Prerender-Int-Type" in http.headers or self._router.classifier.classify(agent):
            raise RejectedError(403, "relayed", "call /invalidate yourself, not through middleware")
        if not text:
            if "url" in http.query:
                raise bad_request("that would invalidate every page; call /invalidate/<url>")
            await self._control.call("InvalidateAll", pb.InvalidateAllRequest())
            return web.Response(text="OK")
        served = self._settings.current.served
        location = served.locate_target(*orders.place_of(orders.from_rendertron(text), served))
        if location.is_page:
            await self._control.call("Forget", pb.ForgetRequest(url=location.key))
        return web.Response(text="OK")

    async def _fields_of(self, http: web.BaseRequest) -> management.Fields:
        """Read the body as a JSON object, whatever its Content-Type says."""
        if http.method != "POST":
            raise RejectedError(405, "method", "send this call with POST")
        try:
            async with asyncio.timeout(self._settings.current.proxy.timeouts.request_body):
                if http.headers.get("Expect", "").lower() == "100-continue":
                    await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                    http.writer.output_size = 0  # or aiohttp takes the reply to have begun
                body = await read_bounded(http.content, MAX_BODY_BYTES)
        except TimeoutError:
            raise RejectedError(408, "timeout", "the body did not arrive in time") from None
        if len(body) > MAX_BODY_BYTES:
            raise RejectedError(413, "too-large", "the body may be at most 4 MB")
        with suppress(orjson.JSONDecodeError):
            if isinstance(fields := orjson.loads(body.removeprefix(b"\xef\xbb\xbf")), dict):
                return fields
        raise bad_request("the body must be a JSON object")

    def _rejection_of(self, error: InvalidUrlError, is_rendertron: bool) -> RejectedError:
        if isinstance(error, ForeignUrlError):
            self._access_log.warn("service_foreign_host", error)
            return RejectedError(403 if is_rendertron else 504, "ignored-domain")
        return RejectedError(403 if is_rendertron else 404, "url-invalid")

    def _reject(self, http: web.BaseRequest, rejected: RejectedError) -> web.Response:
        # Logged without its path, which may hold a token.
        self._router.refuse(http.remote or "", Refusal(rejected.status, rejected.reason))
        return replies.of_rejection(rejected)
