"""Stands between gRPC and the servicers: checks the token, and gives errors their status codes."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any
from urllib.parse import unquote

import grpc

from control.rpc.audit import CALLER, Caller
from prerender_core.errors import BadRequestError, NotFoundError, OperatorError
from prerender_core.rpc import CLIENT_HEADER
from prerender_core.store.connection import StoreError
from prerender_core.tokens import holder_of, may_administer
from prerender_core.urls import InvalidUrlError

type Context = grpc.aio.ServicerContext[Any, Any]
type Handler = grpc.RpcMethodHandler[Any, Any]

# Load balancers and Kubernetes probe health without credentials, and it tells them nothing else.
OPEN_SERVICE = "/grpc.health.v1.Health/"

_EVERY_NODE = ("/prerender.v1.Edge/Heartbeat", "/prerender.v1.Edge/WatchOverrides")
# What the methods that a role's token may call start with.
ROLE_METHODS = {
    "proxy": ("/prerender.v1.Edge/", "/prerender.v1.Management/"),
    "renderer": ("/prerender.v1.Render/", "/prerender.v1.Camera/", *_EVERY_NODE),
}

STATUS_CODES: dict[type[Exception], grpc.StatusCode] = {
    InvalidUrlError: grpc.StatusCode.INVALID_ARGUMENT,
    BadRequestError: grpc.StatusCode.INVALID_ARGUMENT,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    OperatorError: grpc.StatusCode.FAILED_PRECONDITION,
    StoreError: grpc.StatusCode.UNAVAILABLE,
}


def status_of(error: Exception) -> tuple[grpc.StatusCode, str]:
    code = next(code for kind, code in STATUS_CODES.items() if isinstance(error, kind))
    prefix = "the store is not answering: " if isinstance(error, StoreError) else ""
    return code, f"{prefix}{error}"


class AuthInterceptor(grpc.aio.ServerInterceptor):
    def __init__(self, token: str) -> None:
        self._token = token

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Handler | None]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Handler | None:
        method, metadata = handler_call_details.method, handler_call_details.invocation_metadata
        if method.startswith(OPEN_SERVICE):
            return await continuation(handler_call_details)
        headers = {name: str(value) for name, value in metadata}
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        holder = holder_of(offered, self._token) if scheme.lower() == "bearer" else None
        if holder is None:
            return _refusal(
                grpc.StatusCode.UNAUTHENTICATED,
                "wrong or missing token; send `authorization: Bearer TOKEN`, from PRERENDER_TOKEN"
                " or the file `token` in the server's data folder",
            )
        if not (may_administer(holder) or method.startswith(ROLE_METHODS[holder])):
            return _refusal(
                grpc.StatusCode.PERMISSION_DENIED,
                f"a {holder}'s token cannot make this call; use the admin's or an operator's",
            )
        handler = await continuation(handler_call_details)
        client = headers.get(CLIENT_HEADER) or headers.get("user-agent", "")
        return handler and _guarded(handler, holder, client)


def _refusal(code: grpc.StatusCode, words: str) -> Handler:
    async def refuse(_: object, context: Context) -> None:
        await context.abort(code, words)

    return grpc.stream_stream_rpc_method_handler(refuse)


class _Requests(AsyncIterator[Any]):
    """Stands in for gRPC's own iterator, which prints a traceback at exit if it is cut short."""

    def __init__(self, context: Context) -> None:
        self._context = context

    async def __anext__(self) -> Any:
        if (request := await self._context.read()) is grpc.aio.EOF:
            raise StopAsyncIteration
        return request


def _guarded(handler: Any, holder: str, client: str) -> Handler:
    shape = "_".join(
        "stream" if streams else "unary"
        for streams in (handler.request_streaming, handler.response_streaming)
    )
    method = getattr(handler, shape)

    async def answer(request: Any, context: Context) -> Any:
        async with _calling(context, holder, client):
            return await method(request, context)

    async def stream(request: Any, context: Context) -> AsyncIterator[Any]:
        if handler.request_streaming:
            request = _Requests(context)
        async with (
            _calling(context, holder, client),
            aclosing(method(request, context)) as responses,
        ):
            async for response in responses:
                yield response

    guarded = stream if inspect.isasyncgenfunction(method) else answer
    wrapped: Handler = handler._replace(**{shape: guarded})
    return wrapped


@asynccontextmanager
async def _calling(context: Context, holder: str, client: str) -> AsyncIterator[None]:
    address = unquote(context.peer()).partition(":")[2].rpartition(":")[0]  # of ipv4:HOST:PORT
    CALLER.set(Caller(holder, f"{client[:100]} ({address})"))
    try:
        yield
    except tuple(STATUS_CODES) as error:
        await context.abort(*status_of(error))
