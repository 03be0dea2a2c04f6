import subprocess
import sys
from collections import Counter

import psutil

from prerender_cli.supervisor.supervisor import LONGEST_DELAY, restart_delay

THREE_WRITERS = """
import subprocess, sys
from prerender_cli.supervisor.log_relay import LogRelay

with LogRelay() as relay:
    writers = []
    for letter in "abc":
        with relay.inlet() as stdout:
            program = f"for _ in range(100): print('{letter}' * 100_000)"
            writers.append(subprocess.Popen([sys.executable, "-c", program], stdout=stdout))
    for writer in writers:
        writer.wait()
    print("the supervisor's own")
"""
ECHO = """
import sys
from prerender_cli.supervisor.log_relay import LogRelay

bytearray(4 << 20)  # once it has freed a large block, glibc takes such blocks from the heap
with LogRelay():
    for line in sys.stdin:
        print(line, end="", flush=True)
"""


def test_long_lines_from_several_processes_stay_whole_on_one_pipe():
    output = subprocess.check_output([sys.executable, "-c", THREE_WRITERS], text=True)
    expected = {letter * 100_000: 100 for letter in "abc"} | {"the supervisor's own": 1}
    are_whole = Counter(output.splitlines()) == expected
    assert are_whole


def test_relaying_lines_does_not_use_up_memory():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ECHO], bufsize=1, text=True, **pipes) as relay:

        def memory_after(lines):
            for number in range(lines):
                print("x" * (150 + number * 37 % 750), file=relay.stdin)
                relay.stdout.readline()
            return psutil.Process(relay.pid).memory_info().rss

        warm = memory_after(100)
        assert memory_after(1000) - warm < 300_000


def test_restarts_slow_down_until_a_role_runs_steadily():
    delays = [restart_delay(None, lived=1)]
    for _ in range(8):
        delays.append(restart_delay(delays[-1], lived=1))
    assert delays[:4] == [0, 0.25, 0.5, 1]
    assert delays[-1] == LONGEST_DELAY
    assert restart_delay(LONGEST_DELAY, lived=60) == 0
