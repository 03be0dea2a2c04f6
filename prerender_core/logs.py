"""One log for structlog and the standard library: JSON lines, or coloured text on a terminal."""

import atexit
import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from prerender_core.log_buffer import LogBuffer

DRAIN_SECONDS = 2

type Event = tuple[str, dict[str, object]]

# Set while info lines are written as JSON, to the fields that each of them carries.
_json_fields: dict[str, str] = {}
_buffer: LogBuffer | None = None


def configure_logs(role: str, level: str = "info", *, buffered: bool = False) -> None:
    """Send the log to stdout. A process that serves is `buffered`, and never waits for it."""
    global _buffer
    if buffered and _buffer is None:
        _buffer = LogBuffer(sys.stdout.fileno(), _report_dropped)
        atexit.register(drain_logs)

    def add_role(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
        event.setdefault("role", role)
        return event

    processors: list[Processor] = [
        add_role,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
    ]
    _json_fields.clear()
    if sys.stdout.isatty():
        # The plain formatter, because the rich one prints local variables, secrets among them.
        text = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        processors += [_escape_control_characters, text, _encode]
    else:
        processors += [structlog.processors.format_exc_info, _render_json]
        if level in ("debug", "info"):
            _json_fields.update(role=role, level="info")
    structlog.configure(
        processors=processors,
        logger_factory=structlog.BytesLoggerFactory(_output()),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )
    # Libraries speak only when worried: at INFO, mitmproxy logs request heads, cookies included.
    logging.basicConfig(handlers=[_ToStructlog()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def log_batch(events: Sequence[Event]) -> None:
    """Log many info events. As JSON they share a timestamp and a write, at a tenth of the cost."""
    if not _json_fields:
        for event, fields in events:
            structlog.get_logger().info(event, **fields)
    elif events:
        common = _json_fields | {"timestamp": datetime.now(UTC).isoformat()[:-6] + "Z"}
        lines = [_render_json(None, "", {**fields, "event": e, **common}) for e, fields in events]
        write_lines(b"\n".join(lines) + b"\n")


def is_json_log() -> bool:
    return _render_json in structlog.get_config()["processors"]


def write_lines(lines: bytes) -> None:
    """Add whole lines, already rendered as JSON, to the log."""
    with suppress(OSError, ValueError):  # a full disk must not fail the work that is being logged
        _output().write(lines)
        _output().flush()


def drain_logs() -> None:
    """Give a buffered log a moment to be written, before the process or its stdout goes."""
    if _buffer:
        _buffer.drain(DRAIN_SECONDS)


def dropped_log_lines() -> int:
    return _buffer.dropped if _buffer else 0


def _report_dropped(lines: int) -> None:
    reason = "stdout could not be written to, or was not read fast enough"
    structlog.get_logger().error("log_lines_dropped", lines=lines, reason=reason)


def _output() -> Any:
    return _buffer or sys.stdout.buffer


def _encode(_: WrappedLogger, __: str, line: Any) -> bytes:
    return str(line).encode(errors="backslashreplace")


def _render_json(_: WrappedLogger, __: str, event: EventDict) -> bytes:
    try:
        return orjson.dumps(event, default=str)
    except TypeError:  # a lone surrogate, from bytes that were not UTF-8
        return orjson.dumps({name: _printable(value) for name, value in event.items()}, default=str)


def _escape_control_characters(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    return {name: _printable(value) for name, value in event.items()}


def _printable(value: object) -> object:
    return ascii(value)[1:-1] if isinstance(value, str) and not value.isprintable() else value


class _ToStructlog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().log(
            min(record.levelno // 10 * 10, logging.CRITICAL),
            "library_message",
            library=record.name,
            message=record.getMessage(),
            **({"exc_info": record.exc_info} if record.exc_info else {}),
        )
