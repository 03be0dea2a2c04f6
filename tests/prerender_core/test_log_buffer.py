import os
import queue

import pytest

from prerender_core.log_buffer import LogBuffer

LINE = b"x" * 999 + b"\n"


@pytest.mark.parametrize("blocking", [True, False])
def test_every_line_is_written_whole_or_counted(blocking):
    source, sink = os.pipe()
    os.set_blocking(sink, blocking)
    reports = queue.Queue()
    buffer = LogBuffer(sink, reports.put, capacity=200_000)
    for _ in range(1000):
        buffer.write(LINE)
    buffer.drain(0.01)  # it gives up, as it must when a process exits
    assert 700 <= buffer.dropped <= 800

    with os.fdopen(source, "rb") as pipe:
        assert {pipe.readline() for _ in range(1000 - buffer.dropped)} == {LINE}
        assert reports.get(timeout=30) == buffer.dropped
        buffer.drain(30)
        buffer.write(b"last\n")
        assert pipe.readline() == b"last\n"
    os.close(sink)


def test_a_reader_that_has_gone_costs_only_the_lines():
    source, sink = os.pipe()
    os.close(source)
    buffer = LogBuffer(sink, lambda lines: None)
    buffer.write(LINE * 3)
    buffer.drain(30)
    assert buffer.dropped == 3
    os.close(sink)
