"""Signing in. Sessions are signed, so any control plane accepts one, and a new token ends them all.

Only those that were signed out of are stored, until they would have run out.
"""

import hmac
import secrets

import structlog
from aiohttp import web

from control.db import notes
from control.db.store import Store
from control.db.transaction import Transaction
from prerender_core.clock import Clock
from prerender_core.settings.values import HOUR
from prerender_core.tokens import holder_of, may_administer, sign

LIFETIME = 12 * HOUR
CSRF_HEADER = "X-CSRF-Token"
_ENDED = "signed out: "

log = structlog.get_logger()


class Sessions:
    def __init__(self, token: str, store: Store, clock: Clock) -> None:
        self._token = token
        self._store = store
        self._clock = clock
        # Browsers share cookies between the ports of a host, where another console may run.
        self._cookie = f"prerender-{sign(token, 'cookie')[:4]}"

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/session", self._show),
            web.post("/session", self._sign_in),
            web.delete("/session", self._sign_out),
        ]

    async def holder(self, request: web.Request) -> str:
        """Return who is signed in, refusing a request that is not from the console's script."""
        return _holder_in(await self._vouched_for(request))

    async def _vouched_for(self, request: web.Request) -> str:
        session = await self._session(request)
        if session is None:
            raise web.HTTPUnauthorized(text="sign in first")
        _refuse_other_sites(request)
        if not _same(request.headers.get(CSRF_HEADER, ""), self._csrf(session)):
            raise web.HTTPForbidden(text=f"{CSRF_HEADER} is missing or wrong; reload the page")
        return session

    async def _show(self, request: web.Request) -> web.Response:
        return self._describe(await self._session(request))

    async def _sign_in(self, request: web.Request) -> web.Response:
        _refuse_other_sites(request)
        try:
            offered = (await request.json())["token"].strip()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise web.HTTPBadRequest(text='send {"token": "…"}') from None
        holder = holder_of(offered, self._token)
        if holder is None or not may_administer(holder):
            log.warning("console_sign_in_refused", client=request.remote)
            raise web.HTTPUnauthorized(text="that is not the admin's token, or an operator's")
        session = f"{holder}/{int(self._clock.now() + LIFETIME)}/{secrets.token_hex(8)}"
        response = self._describe(session)
        response.set_cookie(
            self._cookie,
            f"{session}/{self._seal(session)}",
            max_age=int(LIFETIME),
            httponly=True,
            samesite="Strict",
            secure=request.secure or request.headers.get("Origin", "").startswith("https:"),
        )
        log.info("console_signed_in", by=holder, client=request.remote)
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        session = await self._vouched_for(request)
        await self._store.write(_end, session)
        log.info("console_signed_out", by=_holder_in(session), client=request.remote)
        response = self._describe(None)
        response.del_cookie(self._cookie)
        return response

    def _describe(self, session: str | None) -> web.Response:
        if session is None:
            return web.json_response({"holder": "", "csrf": ""})
        return web.json_response({"holder": _holder_in(session), "csrf": self._csrf(session)})

    async def _session(self, request: web.Request) -> str | None:
        session, _, seal = request.cookies.get(self._cookie, "").rpartition("/")
        is_valid = (
            _same(seal, self._seal(session))
            and _expiry_of(session) > self._clock.now()
            and await self._store.read(notes.get, _ENDED + session) is None
        )
        return session if is_valid else None

    def _seal(self, session: str) -> str:
        return sign(self._token, f"session {session}")

    def _csrf(self, session: str) -> str:
        return sign(self._token, f"csrf {session}")


def _holder_in(session: str) -> str:
    return session.partition("/")[0]


def _expiry_of(session: str) -> int:
    return int(session.split("/")[1])


def _end(tx: Transaction, session: str) -> None:
    ended = notes.starting_with(tx, _ENDED)
    notes.delete(tx, [name for name, expiry in ended.items() if int(expiry) < tx.now])
    notes.put(tx, _ENDED + session, str(_expiry_of(session)))


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), expected.encode())


def _refuse_other_sites(request: web.Request) -> None:
    # No form can send JSON, and another site's script cannot without our consent.
    from_here = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    if not from_here or request.content_type != "application/json":
        raise web.HTTPForbidden(text="only the console's own pages may send this, as JSON")
