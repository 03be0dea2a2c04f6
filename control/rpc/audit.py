"""Records who changed what. Every admin call passes through here, from gRPC or the console."""

import asyncio
import inspect
import json
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import structlog
from google.protobuf.message import Message

from control.db import audit
from control.db.store import Store
from prerender_core.documents import as_document
from prerender_core.store.connection import StoreError
from prerender_core.tasks import log_fault
from prerender_core.wording import one_line
from protos.operations_pb2 import Change

READS = ("Get", "List", "Explain", "Search")
ITEMS_SHOWN = 3

log = structlog.get_logger()


class Caller(NamedTuple):
    holder: str
    """Whose token it has, which is proven."""
    client: str
    """What it says it is, and its address."""


CALLER: ContextVar[Caller] = ContextVar("caller")


class Audited:
    """A servicer's methods, with each one that changes something put on record."""

    def __init__(self, servicer: object, store: Store) -> None:
        self._servicer = servicer
        self._store = store

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method: Callable[..., Any] = getattr(self._servicer, name)

        async def answer(request: Message, context: object) -> Any:
            async with self._recording(name, request):
                return await method(request, context)

        async def stream(request: Message, context: object) -> AsyncIterator[Any]:
            async with aclosing(method(request, context)) as responses:
                # Its first message says that the work was accepted; the rest may take hours.
                async with self._recording(name, request):
                    first = await anext(responses)
                yield first
                async for response in responses:
                    yield response

        if name.startswith(READS):
            return method
        return stream if inspect.isasyncgenfunction(method) else answer

    async def record(self, method: str, request: str, outcome: str = "ok") -> None:
        holder, client = CALLER.get()
        change = Change(
            by=holder,
            client=one_line(client, 200),
            method=method,
            request=one_line(request, 1000),
            outcome=one_line(outcome, 300),
        )
        log.info("admin_call", **{field.name: value for field, value in change.ListFields()})
        try:
            await asyncio.shield(self._store.write(audit.add, change))
        except StoreError as error:
            log_fault("admin_call_not_stored", error)

    @asynccontextmanager
    async def _recording(self, method: str, request: Message) -> AsyncIterator[None]:
        outcome = "interrupted"
        try:
            yield
            outcome = "ok"
        except Exception as error:
            outcome = str(error)
            raise
        finally:
            if not getattr(request, "preview", False) and not getattr(request, "dry_run", False):
                await self.record(method, _summary(request, accepted=outcome == "ok"), outcome)


def _summary(request: Message, *, accepted: bool) -> str:
    shown: dict[str, object] = {}
    for name, value in as_document(request).items():
        if isinstance(value, dict) and not accepted:
            value = list(value)  # a setting may have been refused for holding a secret
        if isinstance(value, list) and len(value) > ITEMS_SHOWN:
            value = [*value[:ITEMS_SHOWN], f"and {len(value) - ITEMS_SHOWN:,} more"]
        if value:
            shown[name] = value
    return json.dumps(shown, ensure_ascii=False) if shown else ""
