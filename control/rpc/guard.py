"""Stands between gRPC and the servicers: checks the token, and gives errors their status codes."""

import hmac
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any

import grpc

from prerender_core.errors import BadRequestError, NotFoundError, OperatorError
from prerender_core.store.connection import StoreError
from prerender_core.urls import InvalidUrlError

type Context = grpc.aio.ServicerContext[Any, Any]
type Handler = grpc.RpcMethodHandler[Any, Any]

# Load balancers and Kubernetes probe health without credentials, and it tells them nothing else.
OPEN_SERVICE = "/grpc.health.v1.Health/"


STATUS_CODES: dict[type[Exception], grpc.StatusCode] = {
    InvalidUrlError: grpc.StatusCode.INVALID_ARGUMENT,
    BadRequestError: grpc.StatusCode.INVALID_ARGUMENT,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    OperatorError: grpc.StatusCode.FAILED_PRECONDITION,
    StoreError: grpc.StatusCode.UNAVAILABLE,
}


class Guard(grpc.aio.ServerInterceptor):
    def __init__(self, token: str) -> None:
        self._expected = f"Bearer {token}".encode()

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Handler | None]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Handler | None:
        if handler_call_details.method.startswith(OPEN_SERVICE):
            return await continuation(handler_call_details)
        offered = dict(handler_call_details.invocation_metadata).get("authorization", "")
        if not hmac.compare_digest(str(offered).encode(), self._expected):
            return grpc.stream_stream_rpc_method_handler(_refuse)
        handler = await continuation(handler_call_details)
        return handler and _with_status_codes(handler)


async def _refuse(_: object, context: Context) -> None:
    await context.abort(
        grpc.StatusCode.UNAUTHENTICATED,
        "wrong or missing token; send `authorization: Bearer TOKEN`, from PRERENDER_TOKEN"
        " or the file `token` in the server's data folder",
    )


def _with_status_codes(handler: Any) -> Handler:
    shape = "_".join(
        "stream" if streams else "unary"
        for streams in (handler.request_streaming, handler.response_streaming)
    )
    method = getattr(handler, shape)

    async def answer(request: Any, context: Context) -> Any:
        async with _status_codes(context):
            return await method(request, context)

    async def stream(request: Any, context: Context) -> AsyncIterator[Any]:
        async with _status_codes(context), aclosing(method(request, context)) as responses:
            async for response in responses:
                yield response

    guarded = stream if inspect.isasyncgenfunction(method) else answer
    wrapped: Handler = handler._replace(**{shape: guarded})
    return wrapped


@asynccontextmanager
async def _status_codes(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except tuple(STATUS_CODES) as error:
        code = next(code for kind, code in STATUS_CODES.items() if isinstance(error, kind))
        prefix = "the store is not answering: " if isinstance(error, StoreError) else ""
        await context.abort(code, f"{prefix}{error}")
