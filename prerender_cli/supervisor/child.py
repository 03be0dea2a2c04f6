"""One role's process, as the supervisor sees it."""

import asyncio
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import psutil
import structlog

from prerender_cli.roles import BoundAddresses, Role
from prerender_core.errors import OperatorError
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import Address

START_SECONDS = 180
DRAIN_SECONDS = 60
LEFTOVER_SECONDS = 2

log = structlog.get_logger()


@dataclass(frozen=True)
class RoleArguments:
    """A role's arguments. They travel on a socket, since any user can read a command line."""

    settings: Settings
    token: str
    listeners: dict[str, int]
    """Inherited sockets, by the keyword with which the role takes each."""
    data_lock: int | None
    place: int

    @property
    def descriptors(self) -> list[int]:
        return [n for n in (*self.listeners.values(), self.data_lock) if n is not None]


class RoleProcess:
    def __init__(
        self, role: Role, process: asyncio.subprocess.Process, channel: socket.socket
    ) -> None:
        self.role = role
        self.pid = process.pid
        self.started_at = time.monotonic()
        self._process = process
        self._channel = channel
        self._descendants: list[psutil.Process] = []
        self.ended = asyncio.create_task(self._wait())
        """Gives the exit status, once nothing that the process started is left."""

    @classmethod
    async def spawn(cls, role: Role, descriptors: list[int], stdout: int) -> Self:
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with theirs:
            process = await asyncio.create_subprocess_exec(
                # -P, or a folder named `control` in the working directory would be imported.
                *(sys.executable, "-P", "-m", "prerender_cli.supervisor.child_main"),
                *(role, str(theirs.fileno())),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                pass_fds=[theirs.fileno(), *descriptors],
                # Ctrl-C then reaches only the supervisor, which stops the roles in order.
                start_new_session=True,
            )
        return cls(role, process, ours)

    async def begin(self, arguments: RoleArguments) -> BoundAddresses:
        """Return where the role listens, once it is ready."""
        # The control plane has no deadline, since it may be migrating a large store.
        seconds = None if self.role is Role.CONTROL else START_SECONDS
        try:
            return await asyncio.wait_for(self._begin(arguments), seconds)
        except TimeoutError:
            raise OperatorError(
                f"the {self.role} role was not ready within {seconds}s; see the log above"
            ) from None

    async def _begin(self, arguments: RoleArguments) -> BoundAddresses:
        loop, line = asyncio.get_running_loop(), b""
        with suppress(OSError):
            await loop.sock_sendall(self._channel, pickle.dumps(arguments))
            while not line.endswith(b"\n") and (more := await loop.sock_recv(self._channel, 4096)):
                line += more
        if not line.endswith(b"\n"):
            status = describe_exit(await asyncio.shield(self.ended))
            raise OperatorError(f"the {self.role} role ended while starting ({status}); see above")
        report = json.loads(line)
        if "error" in report:
            raise OperatorError(report["error"])
        return BoundAddresses(*(address and Address.parse(address) for address in report["bound"]))

    async def stop(self) -> None:
        # SIGCONT, because a process that is stopped would never see the request.
        self._signal(signal.SIGTERM, signal.SIGCONT)
        await asyncio.wait([self.ended], timeout=DRAIN_SECONDS)
        if not self.ended.done():
            log.warning("role_killed", name=self.role, pid=self.pid, reason="it did not drain")
            self.kill()
            await asyncio.shield(self.ended)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def release(self) -> None:
        self._channel.close()

    def _signal(self, *numbers: signal.Signals) -> None:
        if self._process.returncode is None:
            with suppress(psutil.Error, ProcessLookupError):
                self._descendants += psutil.Process(self.pid).children(recursive=True)
                for number in numbers:
                    os.kill(self.pid, number)

    async def _wait(self) -> int:
        status = await self._process.wait()
        # A browser leads a process group of its own, but its driver is in the role's. Given a
        # moment, the driver closes the browser and deletes its profile.
        leftovers = {*self._descendants, *_family_of_group(self.pid)}
        deadline = time.monotonic() + LEFTOVER_SECONDS
        while any(map(_is_running, leftovers)):
            if time.monotonic() > deadline:
                for process in leftovers:
                    with suppress(psutil.Error):
                        process.kill()
                break
            await asyncio.sleep(0.02)
        return status


def describe_exit(status: int) -> str:
    return f"signal {-status}" if status < 0 else f"exit status {status}"


def _family_of_group(group: int) -> list[psutil.Process]:
    family: list[psutil.Process] = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getpgid(pid) == group:
                member = psutil.Process(pid)
                family += [member, *member.children(recursive=True)]
    return family


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
