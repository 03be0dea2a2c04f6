"""The HTTP endpoint through which a site says which URLs it has changed."""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler

from control.db.store import Store
from control.invalidation import actions
from control.rpc.audit import CALLER, Audited, Caller
from prerender_core.documents import as_document
from prerender_core.errors import OperatorError
from prerender_core.origin_client import read_bounded
from prerender_core.store.connection import StoreError
from prerender_core.tokens import holder_of, may_administer
from prerender_core.url_lists import MAX_BYTES, TOO_LARGE, parse_url_list


def changed_hook(store: Store, token: str, audit: Audited) -> Handler:
    """Make the handler. It answers once every URL is marked, so 200 means that none is served."""

    async def handle(request: web.Request) -> web.Response:
        holder = holder_of(request.headers.get("Authorization", "").removeprefix("Bearer "), token)
        if not (holder and may_administer(holder)):
            refusal = _refusal(401, "wrong or missing token; send `Authorization: Bearer TOKEN`")
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        is_too_large = (request.content_length or 0) > MAX_BYTES
        if is_too_large or len(body := await read_bounded(request.content, MAX_BYTES)) > MAX_BYTES:
            return _refusal(413, TOO_LARGE)
        try:
            urls = await asyncio.to_thread(parse_url_list, body)
            # Shielded: a caller that stops waiting has still said that its URLs changed.
            marked = await asyncio.shield(actions.report_changed(store, urls))
        except OperatorError as error:
            return _refusal(400, str(error))
        except StoreError as error:
            return _refusal(503, f"the store is not answering: {error}; send the list again")
        CALLER.set(Caller(holder, f"hook ({request.remote})"))
        await audit.record("ReportChanged", f"{len(urls):,} URLs")
        return web.json_response(as_document(marked))

    return handle


def _refusal(status: int, reason: str) -> web.Response:
    return web.json_response({"error": reason}, status=status)
