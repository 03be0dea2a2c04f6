"""The program of a supervised process. Its arguments are a role and a socket's descriptor."""

import json
import os
import pickle
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

from prerender_cli.roles import Role, import_role, run_role
from prerender_cli.supervisor.child import RoleArguments
from prerender_core.errors import OperatorError

ORPHAN_DRAIN_SECONDS = 3


def main(role: Role, channel: socket.socket) -> None:
    def report(**fields: object) -> None:
        with suppress(OSError):
            channel.sendall(json.dumps(fields, default=str).encode() + b"\n")

    import_role(role)  # the slow part, done while the roles that come before this one start
    try:
        arguments: RoleArguments = pickle.load(channel.makefile("rb"))
    except (EOFError, OSError):
        return
    for descriptor in (channel.fileno(), *arguments.descriptors):
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_follow_supervisor, args=[channel], daemon=True).start()
    listeners = {name: socket.socket(fileno=number) for name, number in arguments.listeners.items()}
    try:
        run_role(
            role,
            arguments.settings,
            arguments.token,
            lambda bound: report(bound=bound),
            arguments.place,
            **listeners,
        )
    except OperatorError as error:
        report(error=error)
        sys.exit(1)


def _follow_supervisor(channel: socket.socket) -> None:
    """Exit when the supervisor does. This runs in a thread, in case the loop is stuck."""
    with suppress(OSError):
        channel.recv(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the relay has gone with it
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(ORPHAN_DRAIN_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(Role(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
