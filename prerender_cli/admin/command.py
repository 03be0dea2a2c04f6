"""What every admin command shares: four flags, a connection, and failure as one line."""

import inspect
import os
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate

import grpc
from google.protobuf.message import Message
from rich.console import RenderableType

from prerender_cli.admin.display import display
from prerender_cli.admin.documents import as_document, print_document
from prerender_cli.data_folder import DEMO_FOLDER, running_control
from prerender_cli.options import AsJson, Config, Control, Data
from prerender_core.errors import OperatorError
from prerender_core.rpc import CLIENT_OPTIONS, bearer
from prerender_core.settings.loading import load_settings
from prerender_core.settings.values import Address
from prerender_core.tokens import TOKEN_VARIABLE, find_token
from protos.admin_pb2_grpc import AdminStub

CONNECT_SECONDS = 5
CALL_SECONDS = 60
LONG_CALL_SECONDS = 6 * 3600

_CHANNEL_OPTIONS = (*CLIENT_OPTIONS, ("grpc.min_reconnect_backoff_ms", CONNECT_SECONDS * 1000))


class Admin:
    def __init__(self, channel: grpc.Channel, token: str, *, as_json: bool) -> None:
        self.stub = AdminStub(channel)
        self.as_json = as_json
        self._metadata = bearer(token)

    def call[Q, A](
        self, method: "grpc.UnaryUnaryMultiCallable[Q, A]", request: Q, *, long: bool = False
    ) -> A:
        timeout = LONG_CALL_SECONDS if long else CALL_SECONDS
        return method(request, metadata=self._metadata, timeout=timeout)

    def stream[Q, A](
        self, method: "grpc.UnaryStreamMultiCallable[Q, A]", request: Q
    ) -> Iterator[A]:
        return method(request, metadata=self._metadata, timeout=LONG_CALL_SECONDS)

    def show(self, answer: Message, *readable: RenderableType | None, failure: str = "") -> None:
        """`failure` says that the answer is bad news. In JSON, the document says so itself."""
        if self.as_json:
            print_document(as_document(answer))
            return
        display(*readable)
        if failure:
            raise OperatorError(failure)


def admin_command[**P](command: Callable[Concatenate[Admin, P], None]) -> Callable[..., None]:
    """Give a command the shared flags in place of its first parameter."""

    def run(
        *,
        control: Control = None,
        data: Data = None,
        config: Config = None,
        as_json: AsJson = False,
        **arguments: Any,
    ) -> None:
        address, token = _find_control_plane(control, data, config)
        with grpc.insecure_channel(str(address), options=_CHANNEL_OPTIONS) as channel:
            try:
                command(Admin(channel, token, as_json=as_json), **arguments)  # type: ignore[call-arg]
            except grpc.RpcError as error:
                raise OperatorError(_explain(error, address)) from None

    own = list(inspect.signature(command).parameters.values())[1:]
    shared = list(inspect.signature(run).parameters.values())[:-1]
    wraps(command)(run)
    run.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    return run


def _find_control_plane(
    control: str | None, data: Path | None, config: Path | None
) -> tuple[Address, str]:
    settings = load_settings(config, {"control.address": control, "data": data})
    folders = (
        [settings.data] if "data" in settings.model_fields_set else [settings.data, DEMO_FOLDER]
    )
    for folder in folders:
        running = running_control(folder)
        if running and (folder is settings.data or settings.control.address in (None, running)):
            return settings.control.address or running, find_token(folder)
    if not (os.environ.get(TOKEN_VARIABLE) or settings.control.address or settings.data.exists()):
        raise OperatorError(
            f"nothing is running on the data folder {settings.data}; start `prerender up`,"
            f" name its folder with --data, or pass --control H:P and set {TOKEN_VARIABLE}"
        )
    return settings.control.target, find_token(settings.data)


def _explain(error: grpc.RpcError, address: Address) -> str:
    details = error.details() or error.code().name
    match error.code():
        case grpc.StatusCode.UNAVAILABLE if "failed to connect" in details or "DNS" in details:
            return f"no control plane answers at {address}; start it, or check --control"
        case grpc.StatusCode.UNAVAILABLE:
            return f"the control plane at {address} is unavailable ({details}); try again"
        case grpc.StatusCode.UNAUTHENTICATED:
            return (
                f"the control plane at {address} refused the token;"
                f" set {TOKEN_VARIABLE} to its token, or name its folder with --data"
            )
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return f"the control plane at {address} did not answer in time; see its log"
        case _:
            return details
