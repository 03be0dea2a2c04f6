"""Gives every admin command its shared flags, a connection, and errors as one line."""

import getpass
import inspect
import os
import re
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, Concatenate, cast
from urllib.parse import quote

import grpc
from google.protobuf.message import Message
from rich.console import RenderableType

from prerender_cli.data_folder import likely_folders, running_control
from prerender_cli.display import display, print_document
from prerender_cli.options import AsJson, Config, Control, Data
from prerender_core.documents import as_document
from prerender_core.errors import OperatorError
from prerender_core.rpc import CLIENT_HEADER, bearer, client_credentials, client_options
from prerender_core.settings.loading import load_settings
from prerender_core.settings.schema import Settings
from prerender_core.settings.services import TlsSettings
from prerender_core.settings.values import Address, Addresses
from prerender_core.tokens import TOKEN_VARIABLE, find_token
from protos.admin_pb2_grpc import AdminStub

HEALTH_CHECK = "/grpc.health.v1.Health/Check"
CONNECT_SECONDS = 2
CALL_SECONDS = 60
LONG_CALL_SECONDS = 6 * 3600
LARGEST_PAGE = 1000


class AdminClient:
    """Calls the admin API with the token, and prints its answers."""

    def __init__(
        self, channel: grpc.Channel, address: Address, token: str, *, as_json: bool
    ) -> None:
        self.address = address
        self.stub = AdminStub(channel)
        self.as_json = as_json
        self._metadata = (*bearer(token), (CLIENT_HEADER, _describe_user()))

    def call[Q, A](
        self, method: "grpc.UnaryUnaryMultiCallable[Q, A]", request: Q, *, long: bool = False
    ) -> A:
        timeout = LONG_CALL_SECONDS if long else CALL_SECONDS
        return method(request, metadata=self._metadata, timeout=timeout)

    def call_all[Q, A](
        self, method: "grpc.UnaryUnaryMultiCallable[Q, A]", request: Q, most: int = sys.maxsize
    ) -> A:
        """Fetch the pages of a list, up to `most` items, and merge them into one answer."""
        asked: Any = request
        whole: Any = None
        while whole is None or (whole.next_page_token and most):
            asked.page_size = min(most, LARGEST_PAGE)
            page: Any = self.call(method, request)
            if whole is None:
                whole = page
            else:
                for field, items in page.ListFields():
                    if field.is_repeated:
                        getattr(whole, field.name).MergeFrom(items)
            asked.page_token = whole.next_page_token = page.next_page_token
            most -= asked.page_size
        return cast(A, whole)

    def stream[Q, A](
        self, method: "grpc.UnaryStreamMultiCallable[Q, A]", request: Q
    ) -> Iterator[A]:
        return method(request, metadata=self._metadata, timeout=LONG_CALL_SECONDS)

    def show(self, answer: Message, *readable: RenderableType | None, failure: str = "") -> None:
        """Print the answer as JSON, or print `readable` and then fail with `failure`, if any."""
        if self.as_json:
            print_document(as_document(answer))
            return
        display(*readable)
        if failure:
            raise OperatorError(failure)


def admin_command[**P](command: Callable[Concatenate[AdminClient, P], None]) -> Callable[..., None]:
    """Give a command the shared flags in place of its first parameter."""

    def run(
        *,
        control: Control = None,
        data: Data = None,
        config: Config = None,
        as_json: AsJson = False,
        **arguments: Any,
    ) -> None:
        settings = load_settings(config, {"control.address": control, "data": data})
        with connected(settings, as_json=as_json) as admin:
            command(admin, **arguments)  # type: ignore[call-arg]

    own = list(inspect.signature(command).parameters.values())[1:]
    shared = list(inspect.signature(run).parameters.values())[:-1]
    wraps(command)(run)
    run.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    return run


@contextmanager
def connected(settings: Settings, *, as_json: bool = False) -> Iterator[AdminClient]:
    addresses, token = _find_control_plane(settings)
    address = _first_answering(addresses, settings.control.tls)
    with _open_channel(address, settings.control.tls) as channel:
        try:
            yield AdminClient(channel, address, token, as_json=as_json)
        except grpc.RpcError as error:
            raise OperatorError(_explain(error, address)) from None


def _first_answering(addresses: Addresses, tls: TlsSettings | None) -> Address:
    """Return the first address that answers, or else the last, whose call will say why not."""
    for address in addresses[:-1]:
        with _open_channel(address, tls) as channel, suppress(grpc.RpcError):
            check: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(HEALTH_CHECK)
            check(b"", timeout=CONNECT_SECONDS)
            return address
    return addresses[-1]


def _open_channel(address: Address, tls: TlsSettings | None) -> grpc.Channel:
    options = client_options(tls)
    if tls:
        return grpc.secure_channel(str(address), client_credentials(tls), options)
    return grpc.insecure_channel(str(address), options)


def _describe_user() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = str(os.getuid())
    return quote(f"{user}@{socket.gethostname()}", safe="@")


def _find_control_plane(settings: Settings) -> tuple[Addresses, str]:
    for folder in likely_folders(settings):
        running = running_control(folder)
        if running and (folder is settings.data or settings.control.address in (None, (running,))):
            return settings.control.address or Addresses([running]), find_token(folder)
    if not (os.environ.get(TOKEN_VARIABLE) or settings.control.address or settings.data.exists()):
        raise OperatorError(
            f"nothing is running on the data folder {settings.data}; start `prerender up`,"
            f" name its folder with --data, or pass --control H:P and set {TOKEN_VARIABLE}"
        )
    return settings.control.target, find_token(settings.data)


def _explain(error: grpc.RpcError, address: Address) -> str:
    details = error.details() or error.code().name
    match error.code():
        case grpc.StatusCode.UNAVAILABLE if re.search("TLS|SSL|handshake|peer name", details, re.I):
            cause = details.removesuffix(": OK").rpartition(": ")[2]
            return f"TLS with the control plane at {address} failed ({cause}); check control.tls"
        case grpc.StatusCode.UNAVAILABLE if "failed to connect" in details or "DNS" in details:
            fix = "start it, or check --control and control.tls"
            return f"no control plane answers at {address}; {fix}"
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
