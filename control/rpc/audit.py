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
from control.model.decision import Outcome
from prerender_core.documents import as_document
from prerender_core.store.connection import StoreError
from prerender_core.tasks import log_fault
from prerender_core.wording import one_line
from protos.admin_pb2 import (
    ReleaseRouteResponse,
    RenderNowResponse,
    RollbackResponse,
    SitemapProgress,
)
from protos.operations_pb2 import Change
from protos.probe_pb2 import InvalidateResponse, ProbePass, RunProbeRequest

READS = ("Get", "List", "Explain", "Export", "Search")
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
            async with self._recording(name, request) as answers:
                answers.append(await method(request, context))
            return answers[0]

        async def stream(request: Message, context: object) -> AsyncIterator[Any]:
            async with aclosing(method(request, context)) as responses:
                # Its first message says that the work was accepted; the rest may take hours.
                async with self._recording(name, request) as answers:
                    answers.append(await anext(responses))
                yield answers[0]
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
    async def _recording(self, method: str, request: Message) -> AsyncIterator[list[Message]]:
        """Record a call when it ends. The body adds its answer, if any, to the yielded list."""
        outcome, answers = "interrupted", list[Message]()
        try:
            yield answers
            outcome = _shortfall(answers[0]) or "ok"
        except Exception as error:
            outcome = str(error)
            raise
        finally:
            if not _only_looks(request):
                await self.record(method, _summary(request, *answers), outcome)


def _only_looks(request: Message) -> bool:
    """Tell a preview from a change. A dry pass is a change, since it puts load on the origin."""
    is_dry = getattr(request, "dry_run", False) and not isinstance(request, RunProbeRequest)
    return is_dry or getattr(request, "preview", False)


def _shortfall(answer: Message) -> str:
    """Say how a call that was accepted failed, or why it did nothing."""
    match answer:
        case SitemapProgress() if answer.errors:
            return answer.errors[0]
        case RenderNowResponse(outcome=Outcome.FAILED | Outcome.AUTH_FAILED | Outcome.HELD):
            return f"{answer.outcome}: {answer.reason}"
        case ReleaseRouteResponse(released=False):
            return "the route was not held"
        case InvalidateResponse(applied=False):
            return "the scope was not invalidated"
        case RollbackResponse(pages=0):
            return "there was no snapshot to put back"
    return ""


def _summary(request: Message, answer: Message | None = None) -> str:
    shown: dict[str, object] = {"pass": answer.id} if isinstance(answer, ProbePass) else {}
    for name, value in as_document(request).items():
        if isinstance(value, dict) and answer is None:
            value = list(value)  # a setting may have been refused for holding a secret
        if isinstance(value, list) and len(value) > ITEMS_SHOWN:
            value = [*value[:ITEMS_SHOWN], f"and {len(value) - ITEMS_SHOWN:,} more"]
        if value and not name.startswith("expect"):
            shown[name] = value
    return json.dumps(shown, ensure_ascii=False) if shown else ""
