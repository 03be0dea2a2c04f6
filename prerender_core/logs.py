"""One log for structlog and the standard library: JSON lines, or coloured text on a terminal."""

import logging
import sys
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, Processor, WrappedLogger


def configure_logs(role: str, level: str = "info") -> None:
    def add_role(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
        event.setdefault("role", role)
        return event

    processors: list[Processor] = [
        add_role,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
    ]
    if sys.stdout.isatty():
        # The plain formatter, because the rich one prints local variables, secrets among them.
        text = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        processors += [_escape_control_characters, text]
        factory: Any = structlog.WriteLoggerFactory()
    else:
        processors += [structlog.processors.format_exc_info, _render_json]
        factory = structlog.BytesLoggerFactory()
    structlog.configure(
        processors=processors,
        logger_factory=factory,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )
    # Libraries speak only when worried: at INFO, mitmproxy logs request heads, cookies included.
    logging.basicConfig(handlers=[_ToStructlog()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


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
