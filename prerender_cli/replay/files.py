"""Log files as they are found on servers."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from prerender_core.errors import OperatorError

MAX_LINE = 64 << 10
STANDARD_INPUT = Path("-")

_ROTATION = re.compile(r"(\.gz|\.\d+)+$|[-_.]?(?<!\d)20\d\d-?\d\d-?\d\d([-_T]?\d+)?")
_OTHER_ARCHIVES = (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")


class DamagedFileError(Exception):
    """The lines so far were good, and the rest cannot be had."""


def node_of(file: Path) -> Path:
    """The same for a log and its rotations: `access.log.2.gz`, `access.log-20270115`."""
    return file.absolute().parent / _ROTATION.sub("", file.name)


def lines_of(file: Path) -> Iterator[str]:
    """Each line, cut to MAX_LINE. Compression and encoding are told by content, not by name."""
    try:
        with ExitStack() as stack:
            text = _open(file, stack)
            while line := text.readline(MAX_LINE):
                yield line
                while line and not line.endswith("\n"):
                    line = text.readline(MAX_LINE)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DamagedFileError("the gzip data is damaged or cut short from here on") from error
    except OSError as error:
        raise OperatorError(f"cannot read {file}: {error.strerror}; name a log file") from None


def _open(file: Path, stack: ExitStack) -> io.TextIOWrapper:
    stream: Any = (
        sys.stdin.buffer if file == STANDARD_INPUT else stack.enter_context(file.open("rb"))
    )
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
    start = stream.peek(8)
    if start.startswith(_OTHER_ARCHIVES):
        raise OperatorError(f"{file} is compressed, but not with gzip; unpack it, or pipe it to -")
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return io.TextIOWrapper(stream, "utf-16" if is_utf16 else "utf-8-sig", errors="replace")
