"""mitmproxy's HTTP layer, on the worker's pool of origin connections.

By itself it keeps origin connections for one client only, and remembers a failure to connect for
as long as that client stays. Here each request borrows a connection, and gives it back.
"""

import time
from dataclasses import dataclass

from mitmproxy.connection import Connection, ConnectionState, Server
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http

from proxy_addons.mitm.http1 import OriginEnd
from proxy_addons.mitm.http2 import Http2ClientEnd

# Reads of up to 256 KB that may queue behind a hook before their sender is held.
_QUEUED_READS = 4


@dataclass(repr=False, eq=False)
class BorrowConnection(commands.Command):
    """Asks for a connection without blocking. Data waits for it, and a failure is a close."""

    server: Server


@dataclass(repr=False, eq=False)
class ReturnConnection(commands.Command):
    server: Connection


class _BorrowedEnd(OriginEnd):
    def mark_done(self, *, request: bool = False, response: bool = False) -> CommandGenerator[None]:
        is_over = (self.request_done or request) and (self.response_done or response)
        if is_over and self.response and self.response.status_code != 101:
            self.state = self.done
            yield (
                ReturnConnection(self.conn)
                if self.is_reusable()
                else commands.CloseConnection(self.conn)
            )
        else:
            yield from super().mark_done(request=request, response=response)


class PooledHttpLayer(http.HttpLayer):
    def __init__(self, context: Context) -> None:
        super().__init__(context, http.HTTPMode.transparent)

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, events.ConnectionEvent) and event.connection not in self.connections:
            return
        yield from super()._handle_event(event)
        in_use = {self.context.client, *(stream.context.server for stream in self.streams.values())}
        for connection in self.connections.keys() - in_use:
            del self.connections[connection]
            if connection.state is not ConnectionState.CLOSED:
                yield commands.CloseConnection(connection)

    def get_connection(
        self, event: http.GetHttpConnection, *, reuse: bool = True
    ) -> CommandGenerator[None]:
        context = self.context.fork()
        context.server = server = Server(
            address=event.address,
            tls=event.tls,
            timestamp_start=time.time(),
        )
        server.state = ConnectionState.OPEN
        self.connections[server] = end = _BorrowedEnd(context)
        yield BorrowConnection(server)
        yield from self.event_to_child(end, events.Start())
        found = http.GetHttpConnectionCompleted(event, (server, None))
        yield from self.event_to_child(self.command_sources.pop(event), found)

    def backlogs(self) -> set[Connection]:
        """Return the connections whose bytes are piling up behind a hook or an HTTP/2 window."""
        client = self.context.client
        end = self.connections[client]
        unsent = end.h2_conn.stream_buffers if isinstance(end, Http2ClientEnd) else {}
        found: set[Connection] = set()
        for stream_id, stream in self.streams.items():
            if unsent.get(stream_id):
                found.add(stream.context.server)
            if len(queue := stream._paused_event_queue) > _QUEUED_READS:
                if any(isinstance(event, http.RequestData) for event in queue):
                    found.add(client)
                if any(isinstance(event, http.ResponseData) for event in queue):
                    found.add(stream.context.server)
        return found
