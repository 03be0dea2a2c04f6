"""Start the roles, bring back one that dies, and stop them in order."""

import asyncio
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

import structlog

from prerender_cli.data_folder import FolderLock
from prerender_cli.roles import STOP_SIGNALS, Role
from prerender_cli.supervisor.child import RoleArguments, RoleProcess, describe_exit
from prerender_cli.supervisor.log_relay import STDOUT, LogRelay
from prerender_core.errors import OperatorError
from prerender_core.listening import listen_on
from prerender_core.logs import configure_logs
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import Address
from prerender_core.store.connection import StoreError, connect, sqlite_file
from prerender_core.tokens import ensure_token

FIRST_DELAY = 0.25
LONGEST_DELAY = 15.0
STEADY_AFTER = 10.0

log = structlog.get_logger()


def restart_delay(previous: float | None, lived: float) -> float:
    """Return the wait before a restart, which doubles while a role keeps dying quickly."""
    if previous is None or lived >= STEADY_AFTER:
        return 0.0
    return min(max(previous * 2, FIRST_DELAY), LONGEST_DELAY)


def _fault_in_store(settings: Settings) -> str | None:
    """Say why the SQLite store of an earlier run cannot be opened, if it cannot."""
    if settings.store.url is None and sqlite_file(settings).exists():
        try:
            connect(settings).close()
        except StoreError as error:
            return str(error)
    return None


@dataclass
class ProcessSlot:
    """A place that one process at a time fills."""

    child: RoleProcess
    number: int
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Supervisor:
    """Runs every role if it has the lock on the data folder, and otherwise only proxy workers."""

    def __init__(
        self,
        settings: Settings,
        folder_lock: FolderLock | None,
        on_ready: Callable[[Settings], None] = lambda _: None,
    ) -> None:
        self._settings = settings
        self._folder_lock = folder_lock
        self._on_ready = on_ready
        self._token = ensure_token(settings.data)
        self._children: set[RoleProcess] = set()
        self._restart_asked = asyncio.Event()
        self._had_terminal = os.isatty(STDOUT)
        self._stopping = False

    async def run(self) -> None:
        # The sockets are ours, so that connections wait in their queues while a worker is replaced.
        with ExitStack() as self._ports:
            self._listeners = {"listener": self._listen("proxy", "--listen").fileno()}
            if self._settings.service.listen:
                service = self._listen("service", "service.listen")
                self._listeners["service_listener"] = service.fileno()
            if self._folder_lock:
                listen_on(self._settings.control.listen, "--control-listen").close()
            with LogRelay() as self._relay:
                configure_logs("supervisor", self._settings.log.level, buffered=True)
                await self._run_until_stopped()

    def _listen(self, section: str, flag: str) -> socket.socket:
        address = getattr(self._settings, section).listen
        port = self._ports.enter_context(listen_on(address, flag))
        self._update(section, listen=Address(address.host, port.getsockname()[1]))
        return port

    async def _run_until_stopped(self) -> None:
        self._supervising = asyncio.create_task(self._supervise())
        loop = asyncio.get_running_loop()
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, self._on_stop_signal, number)
        loop.add_signal_handler(signal.SIGHUP, self._on_hangup)
        await asyncio.wait([self._supervising])
        self._stopping = True
        self._ports.close()
        for role in Role:
            await asyncio.gather(*(child.stop() for child in self._children if child.role is role))
        if not self._supervising.cancelled():
            self._supervising.result()
        log.info("stopped")

    async def _supervise(self) -> None:
        filled, vacant = await self._start()
        async with asyncio.TaskGroup() as tasks:
            for slot in filled:
                tasks.create_task(self._keep_filled(slot))
            workers = [slot for slot in filled if slot.child.role is Role.PROXY]
            tasks.create_task(self._restart_workers_when_asked(workers))
            for slot in vacant:
                await self._fill(slot, delay=0)
                tasks.create_task(self._keep_filled(slot))
            self._announce(filled + vacant)

    async def _start(self) -> tuple[list[ProcessSlot], list[ProcessSlot]]:
        """Spawn every process at once, to share the wait for imports, and begin them in turn.

        Returns the slots that are filled, and those that must wait for the store.
        """
        # The control plane creates the store, and on port 0 picks the address that the rest need.
        # The renderer is next, so that a missing browser is found before anyone is served.
        roles = [Role.CONTROL, Role.RENDERER] if self._folder_lock else []
        workers = [Role.PROXY] * self._settings.proxy.workers
        vacant = []
        slots = [ProcessSlot(await self._spawn(role), n) for n, role in enumerate(roles + workers)]
        if self._folder_lock and (
            fault := await asyncio.to_thread(_fault_in_store, self._settings)
        ):
            # A full disk must not keep people from the site, so the workers start alone.
            vacant, slots = slots[: len(roles)], slots[len(roles) :]
            for slot in vacant:
                slot.child.kill()
            self._listen("control", "--control-listen").close()
            self._update("control", address=None)
        for slot in slots:
            await self._begin(slot.child, slot.number)
        if vacant:
            log.error("passing_through", listen=str(self._settings.proxy.listen), reason=fault)
        return slots, vacant

    async def _begin(self, child: RoleProcess, place: int) -> None:
        address, console = await child.begin(self._arguments_for(child.role, place))
        if self._folder_lock and child.role is Role.CONTROL:
            self._update("control", listen=address, address=None)
            self._update("console", listen=console)
            self._folder_lock.announce(address)

    def _announce(self, slots: list[ProcessSlot]) -> None:
        settings = self._settings
        if settings.served.trial:
            log.warning(
                "trial",
                message="no --site was given, so snapshots may contain the origin's address",
                origin=str(settings.origin),
            )
        log.info(
            "ready",
            listen=str(settings.proxy.listen),
            service=settings.service.listen and str(settings.service.listen),
            control=str(settings.control.target),
            console=settings.console.url_at(settings.console.listen) if self._folder_lock else None,
            sites=[str(site.url) for site in settings.served.all],
            data=str(settings.data),
            pids={
                role.value: [p.child.pid for p in slots if p.child.role is role] for role in Role
            },
        )
        self._on_ready(settings)

    async def _keep_filled(self, slot: ProcessSlot) -> None:
        delay = None
        while True:
            child = slot.child
            status = await asyncio.shield(child.ended)
            async with slot.changing:
                if slot.child is not child:
                    continue  # it was replaced on purpose
                log.error("role_died", name=child.role, pid=child.pid, reason=describe_exit(status))
                delay = restart_delay(delay, time.monotonic() - child.started_at)
                delay = await self._fill(slot, delay)

    async def _fill(self, slot: ProcessSlot, delay: float) -> float:
        """Restart a slot's process until that works, and return the last wait."""
        await asyncio.sleep(delay)
        while not await self._refill(slot):
            delay = restart_delay(delay, lived=0)
            await asyncio.sleep(delay)
        return delay

    async def _restart_workers_when_asked(self, workers: list[ProcessSlot]) -> None:
        while await self._restart_asked.wait():
            self._restart_asked.clear()
            for slot in workers:
                async with slot.changing:
                    old = slot.child
                    if not await self._refill(slot):
                        break  # the rest would fail alike, and the old ones still work
                await old.stop()
            else:
                log.info("workers_restarted", pids=[slot.child.pid for slot in workers])

    async def _refill(self, slot: ProcessSlot) -> bool:
        """Put a new process in the slot, once it is ready."""
        role, child = slot.child.role, None
        try:
            child = await self._spawn(role)
            await self._begin(child, slot.number)
        except (OperatorError, OSError) as error:
            log.error("role_failed_to_start", name=role, reason=str(error))
            if child:
                await child.stop()
            return False
        slot.child = child
        log.info("role_restarted", name=role, pid=child.pid)
        return True

    async def _spawn(self, role: Role) -> RoleProcess:
        for ended in [child for child in self._children if child.ended.done()]:
            self._children.remove(ended)
            ended.release()
        with self._relay.inlet() as stdout:
            child = await RoleProcess.spawn(role, self._arguments_for(role).descriptors, stdout)
        self._children.add(child)
        return child

    def _arguments_for(self, role: Role, place: int = 0) -> RoleArguments:
        listeners = self._listeners if role is Role.PROXY else {}
        data_lock = self._folder_lock.descriptor if self._folder_lock else None
        return RoleArguments(self._settings, self._token, listeners, data_lock, place)

    def _update(self, section: str, **values: object) -> None:
        changed = getattr(self._settings, section).model_copy(update=values)
        self._settings = self._settings.model_copy(update={section: changed})

    def _on_stop_signal(self, number: signal.Signals) -> None:
        if not self._stopping:
            self._stopping = True
            self._supervising.cancel()
            log.info("stopping", signal=number.name)
        elif number is signal.SIGINT:  # a second Ctrl-C does not wait for the drain
            for child in self._children:
                child.kill()

    def _on_hangup(self) -> None:
        if self._had_terminal and not os.isatty(STDOUT):
            # A real hang-up: the terminal has closed, and writing to it would fail.
            os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT)
            self._on_stop_signal(signal.SIGHUP)
        else:
            self._restart_asked.set()
