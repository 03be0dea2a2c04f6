"""Runs one client's mitmproxy layers on our sockets.

mitmproxy's own connection handler costs three tasks for each connection and two locks for each
read, and has no deadline but one for idleness. This feeds the layers straight from the socket.
Setting them up costs more than two cached answers, so that waits until the express lane needs them.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Set
from typing import ClassVar

import structlog
from mitmproxy.connection import Client, Connection, ConnectionState, Server
from mitmproxy.master import Master
from mitmproxy.proxy import commands, events, server_hooks
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import Layer, NextLayer, NextLayerHook
from mitmproxy.proxy.mode_specs import ReverseMode

from prerender_core.tasks import Tasks
from proxy_addons.mitm.pooled import BorrowConnection, ReturnConnection
from proxy_addons.server.express import LaneConnection
from proxy_addons.server.listener import ClientSocket, Listener
from proxy_addons.server.origins import OriginCall, Upstream, upstream_of

_CONNECTION_HOOKS = frozenset({"client_connected", "client_disconnected", "next_layer"})

log = structlog.get_logger()


class Proceed(events.Event):
    """The state of the socket, or of the lane, has changed."""


class Overdue(events.Event):
    """The socket's deadline has passed."""


class SocketContext(Context):
    socket: "LayerDriver"


class _LayerOriginCall(OriginCall):
    """Turns what an origin connection does into events for the layers."""

    def __init__(self, client: "LayerDriver", upstream: Upstream, server: Server) -> None:
        super().__init__(client, client.listener.origins, upstream)
        self._driver = client
        self._server = server

    def received(self, data: bytes) -> None:
        self._driver.dispatch(events.DataReceived(self._server, data))

    def ended(self, fault: str | None) -> None:
        self._server.error = fault
        self._server.state = ConnectionState.CLOSED
        self._driver.origin_calls.pop(self._server, None)
        self._driver.dispatch(events.ConnectionClosed(self._server))


class LayerDriver(ClientSocket):
    _layer: Layer | None = None
    _connection: Client | None = None
    _is_dispatching = False
    _hooks: ClassVar[Tasks] = Tasks()

    def __init__(
        self,
        listener: Listener,
        master: Master,
        mode: ReverseMode,
        operator_hooks: Set[str],
        open_lane: Callable[[ClientSocket], LaneConnection | None],
    ) -> None:
        super().__init__(listener)
        self._master = master
        self._mode = mode
        # Firing a hook that nobody has costs as much as a cached answer.
        self._operator_hooks = operator_hooks
        self.lane = open_lane(self)

    def opened(self) -> None:
        is_http2 = self.tls and self.tls.selected_alpn_protocol() == "h2"
        if not is_http2:
            self.await_head()
        if self.lane and not is_http2 and _CONNECTION_HOOKS.isdisjoint(self._operator_hooks):
            self.shortcut = self.lane.take_alone
            if self.listener.is_draining:
                self.proceed()
        else:
            self._start_layers()

    def received(self, data: bytes) -> None:
        connection = self._connection or self._start_layers()
        if self._layer is None:
            self.set_backlog(True)
        self.dispatch(events.DataReceived(connection, data))

    def proceed(self) -> None:
        if self.has_hung_up and self._is_idle_in_lane():
            self.close()
        else:
            self.dispatch(Proceed())

    def overdue(self) -> None:
        if self._is_idle_in_lane():
            self.close(linger=False)
        else:
            self.dispatch(Overdue())

    def closed(self) -> None:
        lane, self.lane, self.shortcut = self.lane, None, None
        if lane:
            lane.finish("client_gone")
        if connection := self._connection:
            connection.state, connection.timestamp_end = ConnectionState.CLOSED, time.time()
            self.dispatch(events.ConnectionClosed(connection))
            if "client_disconnected" in self._operator_hooks:
                self._hooks.start(self._fire(server_hooks.ClientDisconnectedHook(connection)))

    def dispatch(self, event: events.Event) -> None:
        """Hand an event to the layers. One that arises while they are running waits its turn."""
        if self._connection is None:
            self._start_layers()
        self._events.append(event)
        self._run_layers()

    def _is_idle_in_lane(self) -> bool:
        return self._connection is None and not (self.lane and self.lane.exchange)

    def _start_layers(self) -> Client:
        self.shortcut = None
        self.origin_calls: dict[Connection, _LayerOriginCall] = {}
        self._events: deque[events.Event] = deque([events.Start()])
        self._connection = connection = Client(
            peername=self.peername,
            sockname=self.transport.get_extra_info("sockname"),
            timestamp_start=time.time(),
            proxy_mode=self._mode,
            state=ConnectionState.OPEN,
        )
        if self.tls:
            connection.tls = True
            connection.timestamp_tls_setup = time.time()
            connection.alpn = (self.tls.selected_alpn_protocol() or "http/1.1").encode()
        self._hooks.start(self._choose_layer(connection))
        return connection

    def _run_layers(self) -> None:
        if self._is_dispatching or self._layer is None:
            return
        self._is_dispatching = True
        try:
            while self._events:
                for command in self._layer.handle_event(self._events.popleft()):
                    self._obey(command)
        except Exception:
            log.exception("connection_crashed")
            self._layer = None
            self.transport.abort()
        finally:
            self._is_dispatching = False

    def _obey(self, command: commands.Command) -> None:
        match command:
            case commands.SendData(connection=self._connection):
                self.write(command.data)
            case commands.SendData() if call := self.origin_calls.get(command.connection):
                call.send(command.data)
            case commands.StartHook():
                self._hooks.start(self._fire(command))
            case BorrowConnection(server=server) if not self.is_closing:
                self.origin_calls[server] = _LayerOriginCall(
                    self, self._upstream_at(server), server
                )
            case ReturnConnection(server=server) if call := self.origin_calls.pop(server, None):
                server.state = ConnectionState.CLOSED
                call.release()
            case commands.CloseConnection(connection=self._connection):
                self.close()
            case commands.CloseConnection():
                command.connection.state = ConnectionState.CLOSED
                if call := self.origin_calls.pop(command.connection, None):
                    call.hang_up()
            case commands.Log() if command.level >= logging.WARNING:
                log.warning("library_message", library="mitmproxy", message=command.message)

    async def _choose_layer(self, connection: Client) -> None:
        if "client_connected" in self._operator_hooks:
            await self._fire(server_hooks.ClientConnectedHook(connection))
        if connection.error:
            self.close(linger=False)
            return
        context = SocketContext(connection, self._master.options)
        context.socket = self
        context.server.address = self._mode.address
        choice = NextLayer(context)
        await self._master.addons.trigger_event(NextLayerHook(choice))
        self._layer = choice.layer
        self._run_layers()

    async def _fire(self, hook: commands.StartHook) -> None:
        await self._master.addons.handle_lifecycle(hook)
        if isinstance(hook.blocking, Layer):
            self.dispatch(events.HookCompleted(hook))

    def _upstream_at(self, server: Server) -> Upstream:
        """Find the site's origin, unless an operator's addon sent the request somewhere else."""
        assert server.address is not None
        wanted = (*server.address, server.tls)
        known = map(upstream_of, self.listener.settings.current.served.all)
        return next((each for each in known if each[:3] == wanted), Upstream(*wanted))
