import os
import subprocess
import sys

from tests.kit.services import free_port

KEEP_DIALLING = """
import sys, grpc
from prerender_core.rpc import client_options

channel = grpc.insecure_channel(f"localhost:{sys.argv[1]}", client_options(None))
ready = grpc.channel_ready_future(channel)
sys.stdin.read()
"""


def test_a_control_plane_that_does_not_answer_is_looked_up_again_within_a_second():
    """gRPC's own trace says when, so that no name has to change in any DNS."""
    trace = {"GRPC_VERBOSITY": "debug", "GRPC_TRACE": "event_engine_client_channel_resolver"}
    command = [sys.executable, "-c", KEEP_DIALLING, str(free_port())]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | trace, text=True, **pipes) as client:
        line = next(line for line in client.stderr if "will resolve again in" in line)
        client.kill()
    assert int(line.split()[-2]) <= 1000
