"""POST /api/METHOD: a request of `prerender.v1.Admin` as JSON, answered by the same servicer."""

from contextlib import aclosing

import grpc
import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf import json_format
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from control.console.sessions import Sessions
from control.rpc.audit import CALLER, Audited, Caller
from control.rpc.interceptor import STATUS_CODES, status_of
from prerender_core.documents import as_document
from protos import admin_pb2

METHODS = admin_pb2.DESCRIPTOR.services_by_name["Admin"].methods_by_name

_HTTP_STATUSES = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.FAILED_PRECONDITION: 409,
    grpc.StatusCode.UNAVAILABLE: 503,
}


@web.middleware
async def refusing_in_words(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except tuple(STATUS_CODES) as error:
        code, words = status_of(error)
        return web.Response(status=_HTTP_STATUSES[code], text=words)


class AdminGateway:
    """Answers with a line of JSON for each message. A stream that fails ends with a string."""

    def __init__(self, admin: Audited, sessions: Sessions) -> None:
        self._admin = admin
        self._sessions = sessions

    async def call(self, request: web.Request) -> web.StreamResponse:
        CALLER.set(Caller(await self._sessions.holder(request), f"console ({request.remote})"))
        name = request.match_info["method"]
        if name not in METHODS:
            raise web.HTTPNotFound(text="Admin has no such method")
        try:
            asked = json_format.Parse(
                await request.read(), GetMessageClass(METHODS[name].input_type)()
            )
        except (json_format.ParseError, UnicodeError) as error:
            raise web.HTTPBadRequest(text=str(error).partition("\n")[0]) from None

        method = getattr(self._admin, name)
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        try:
            if METHODS[name].server_streaming:
                async with aclosing(method(asked, None)) as answers:
                    async for answer in answers:
                        await _send(request, response, answer)
            else:
                await _send(request, response, await method(asked, None))
        except tuple(STATUS_CODES) as error:
            if not response.prepared:
                raise
            _, words = status_of(error)
            await response.write(orjson.dumps(words) + b"\n")
        except ConnectionError:
            pass  # the browser left; the work goes on
        return response


async def _send(request: web.Request, response: web.StreamResponse, answer: Message) -> None:
    await response.prepare(request)
    await response.write(orjson.dumps(as_document(answer)) + b"\n")
