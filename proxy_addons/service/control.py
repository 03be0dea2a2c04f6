from typing import Any

import grpc
from google.protobuf.message import Message

from prerender_core.rpc import CLIENT_HEADER, bearer
from protos.service_pb2_grpc import ManagementStub
from proxy_addons.service.rejection import RejectedError, bad_request

TIMEOUT = 30.0


class Control:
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
