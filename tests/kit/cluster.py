"""A whole cluster as real processes on loopback, any of which can be killed or frozen."""

import asyncio
import json
import signal
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import grpc
import psutil

from prerender_core.rpc import bearer, open_channel
from prerender_core.settings.values import Addresses
from protos.admin_pb2_grpc import AdminStub
from tests.kit.control import TOKEN, merged
from tests.kit.processes import is_alive
from tests.kit.services import PostgresServer, RedisServer, Server, free_port
from tests.kit.system import System
from tests.kit.waiting import eventually

SIZES = {"control": 2, "proxy": 4, "renderer": 3}


def family(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def send_to_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@asynccontextmanager
async def frozen(member):
    """A Server or a System, with every process that it has started."""
    member.process.send_signal(signal.SIGSTOP)  # first, so that it starts no more
    processes = family(member.process.pid)
    send_to_all(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        send_to_all(processes, signal.SIGCONT)


@asynccontextmanager
async def killed(member):
    """It is started again afterwards."""
    member.process.send_signal(signal.SIGSTOP)
    processes = family(member.process.pid)
    send_to_all(processes, signal.SIGKILL)
    await eventually(lambda: not any(map(is_alive, processes)))
    try:
        yield
    finally:
        if isinstance(member, Server):
            member.process.wait()
            await asyncio.to_thread(member.start)
        else:
            await member.stop()
            earlier = member.lines
            await member.__aenter__()
            member.lines[:0] = earlier


class Cluster:
    """`members` maps each kind to its Systems or Servers. Each leaves its log in its own folder."""

    def __init__(self, folder, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder.absolute()
        self._settings = settings

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            postgres = stack.enter_context(PostgresServer())
            redis = stack.enter_context(RedisServer())
            controls = [f"127.0.0.1:{free_port()}" for _ in range(SIZES["control"])]
            shared = {
                "store": {"url": postgres.new_database()},
                "redis": {"url": redis.url},
                "negative": {"replicate": True},
                "control": {"address": controls},
                "console": {"listen": None},
            }
            self._config = self._folder / "prerender.yaml"
            self._config.write_text(json.dumps(merged(shared, self._settings)))
            self.members = {
                "control": self._systems("control", [("--control-listen", at) for at in controls]),
                "proxy": self._systems("proxy", [("--listen", "127.0.0.1:0")] * SIZES["proxy"]),
                "renderer": self._systems("renderer", [()] * SIZES["renderer"]),
                "postgresql": [postgres],
                "redis": [redis],
            }
            async with asyncio.TaskGroup() as starting:
                for system in self.systems:
                    starting.create_task(system.__aenter__())
                stack.push_async_callback(self._stop, "control")
                stack.push_async_callback(self._stop, "proxy", "renderer")
            channel = open_channel(Addresses.parse(controls))
            self._admin = AdminStub(await stack.enter_async_context(channel))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()
        for system in self.systems:
            (system.folder / "log").write_text("".join(system.lines + system.errors))

    @property
    def systems(self):
        return [system for role in SIZES for system in self.members[role]]

    def events(self, name, /, **fields):
        return [event for system in self.systems for event in system.events(name, **fields)]

    async def admin(self, method, request):
        """Tries until some control plane has answered."""

        async def answered():
            with suppress(grpc.aio.AioRpcError):
                call = getattr(self._admin, method)(request, metadata=bearer(TOKEN), timeout=3)
                return [await call]
            await asyncio.sleep(0.1)
            return None

        return (await eventually(answered, timeout=90))[0]

    def _systems(self, role, flag_lists):
        systems = []
        for number, flags in enumerate(flag_lists):
            folder = self._folder / f"{role}-{number}"
            folder.mkdir()
            env = {"PRERENDER_TOKEN": TOKEN, "TMPDIR": str(folder)}
            systems.append(System(folder, role, "--config", self._config, *flags, env=env))
        return systems

    async def _stop(self, *roles):
        await asyncio.gather(*(system.stop() for role in roles for system in self.members[role]))
