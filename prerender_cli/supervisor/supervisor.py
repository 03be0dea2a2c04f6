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

from prerender_cli.data_folder import Claim
from prerender_cli.roles import STOP_SIGNALS, Role
from prerender_cli.supervisor.child import Child, Launch, describe_exit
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
    """No wait after a first death or a steady run; a doubling one while deaths come quickly."""
    if previous is None or lived >= STEADY_AFTER:
        return 0.0
    return min(max(previous * 2, FIRST_DELAY), LONGEST_DELAY)


def _fault_in_store(settings: Settings) -> str | None:
    """Why the SQLite store of an earlier run cannot be opened. A first start has none to lose."""
    if settings.store.url is None and sqlite_file(settings).exists():
        try:
            connect(settings).close()
        except StoreError as error:
            return str(error)
    return None


@dataclass
class Post:
    """A place that one process at a time fills."""

    child: Child
    number: int
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Supervisor:
    """With a claim on the data folder it runs every role; without one, only proxy workers."""

    def __init__(
        self,
        settings: Settings,
        claim: Claim | None,
        on_ready: Callable[[Settings], None] = lambda _: None,
    ) -> None:
        self._settings = settings
        self._claim = claim
        self._on_ready = on_ready
        self._token = ensure_token(settings.data)
        self._children: set[Child] = set()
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
            if self._claim:
                listen_on(self._settings.control.listen, "--control-listen").close()
            with LogRelay() as self._relay:
                configure_logs("supervisor", self._settings.log.level)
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
            for post in filled:
                tasks.create_task(self._keep_filled(post))
            workers = [post for post in filled if post.child.role is Role.PROXY]
            tasks.create_task(self._restart_workers_when_asked(workers))
            for post in vacant:
                await self._fill(post, delay=0)
                tasks.create_task(self._keep_filled(post))
            self._announce(filled + vacant)

    async def _start(self) -> tuple[list[Post], list[Post]]:
        """All are spawned at once, to share the wait for imports, and then begun in turn.

        Returns the posts that are filled, and those that must wait for the store.
        """
        # The control plane creates the store, and on port 0 picks the address that the rest need.
        # The renderer is next, so that a missing browser is found before anyone is served.
        roles = [Role.CONTROL, Role.RENDERER] if self._claim else []
        workers = [Role.PROXY] * self._settings.proxy.workers
        vacant = []
        posts = [Post(await self._spawn(role), n) for n, role in enumerate(roles + workers)]
        if self._claim and (fault := await asyncio.to_thread(_fault_in_store, self._settings)):
            # A full disk must not keep people from the site, so the workers start alone.
            vacant, posts = posts[: len(roles)], posts[len(roles) :]
            for post in vacant:
                post.child.kill()
            self._listen("control", "--control-listen").close()
            self._update("control", address=None)
        for post in posts:
            await self._begin(post.child, post.number)
        if vacant:
            log.error("passing_through", listen=str(self._settings.proxy.listen), reason=fault)
        return posts, vacant

    async def _begin(self, child: Child, place: int) -> None:
        address, console = await child.begin(self._launch(child.role, place))
        if self._claim and child.role is Role.CONTROL:
            self._update("control", listen=address, address=None)
            self._update("console", listen=console)
            self._claim.announce(address)

    def _announce(self, posts: list[Post]) -> None:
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
            console=settings.console.url_at(settings.console.listen) if self._claim else None,
            sites=[str(site.url) for site in settings.served.all],
            data=str(settings.data),
            pids={
                role.value: [p.child.pid for p in posts if p.child.role is role] for role in Role
            },
        )
        self._on_ready(settings)

    async def _keep_filled(self, post: Post) -> None:
        delay = None
        while True:
            child = post.child
            status = await asyncio.shield(child.ended)
            async with post.changing:
                if post.child is not child:
                    continue  # it was replaced on purpose
                log.error("role_died", name=child.role, pid=child.pid, reason=describe_exit(status))
                delay = restart_delay(delay, time.monotonic() - child.started_at)
                delay = await self._fill(post, delay)

    async def _fill(self, post: Post, delay: float) -> float:
        """Try until it works. Returns the last wait."""
        await asyncio.sleep(delay)
        while not await self._refill(post):
            delay = restart_delay(delay, lived=0)
            await asyncio.sleep(delay)
        return delay

    async def _restart_workers_when_asked(self, workers: list[Post]) -> None:
        while await self._restart_asked.wait():
            self._restart_asked.clear()
            for post in workers:
                async with post.changing:
                    old = post.child
                    if not await self._refill(post):
                        break  # the rest would fail alike, and the old ones still work
                await old.stop()
            else:
                log.info("workers_restarted", pids=[post.child.pid for post in workers])

    async def _refill(self, post: Post) -> bool:
        """Put a new process in the post, once it is ready."""
        role, child = post.child.role, None
        try:
            child = await self._spawn(role)
            await self._begin(child, post.number)
        except (OperatorError, OSError) as error:
            log.error("role_failed_to_start", name=role, reason=str(error))
            if child:
                await child.stop()
            return False
        post.child = child
        log.info("role_restarted", name=role, pid=child.pid)
        return True

    async def _spawn(self, role: Role) -> Child:
        for ended in [child for child in self._children if child.ended.done()]:
            self._children.remove(ended)
            ended.release()
        with self._relay.inlet() as stdout:
            child = await Child.spawn(role, self._launch(role).descriptors, stdout)
        self._children.add(child)
        return child

    def _launch(self, role: Role, place: int = 0) -> Launch:
        listeners = self._listeners if role is Role.PROXY else {}
        data_lock = self._claim.descriptor if self._claim else None
        return Launch(self._settings, self._token, listeners, data_lock, place)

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
