"""The real `prerender` command, run as processes on loopback."""

import asyncio
import json
import os
import signal
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

from tests.kit.waiting import eventually

PRERENDER = Path(sys.executable).with_name("prerender")
ANY_PORTS = ("--listen", "127.0.0.1:0", "--control-listen", "127.0.0.1:0")
CRAWLER = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
PERSON = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str

    @property
    def complaint(self):
        """The one line that a failed command leaves."""
        assert self.status != 0, self.stdout
        assert len(self.stderr.splitlines()) == 1, self.stderr
        return self.stderr


@dataclass
class Answer:
    status: int
    cache_status: str | None
    text: str


async def _spawn(program, arguments, cwd, env):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PRERENDER_")}
    return await asyncio.create_subprocess_exec(
        program,
        *map(str, arguments),
        cwd=cwd,
        env=inherited | (env or {}),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        limit=1 << 24,
    )


async def prerender(*arguments, cwd, env=None, program=PRERENDER):
    """Run a command to its end."""
    process = await _spawn(program, arguments, cwd, env)
    try:
        stdout, stderr = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
    return Finished(process.returncode, stdout.decode(), stderr.decode())


def is_running(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class System:
    """A command that serves, run in `folder`. Entering waits for `ready`; it can be re-entered."""

    def __init__(self, folder, *arguments, env=None, program=PRERENDER, awaited="ready"):
        self.folder, self._awaited = folder, awaited
        self._arguments, self._env, self._program = arguments, env, program

    @classmethod
    def up(cls, folder, origin, *arguments, **options):
        return cls(folder, "up", "--origin", origin, *ANY_PORTS, *arguments, **options)

    async def __aenter__(self):
        self.lines, self.errors = [], []
        self.process = await _spawn(self._program, self._arguments, self.folder, self._env)
        self._reading = asyncio.gather(
            _collect(self.process.stdout, self.lines), _collect(self.process.stderr, self.errors)
        )
        try:
            await eventually(lambda: self.events(self._awaited) or self._reading.done(), 120)
            assert self.events(self._awaited), "".join(self.lines + self.errors)
        except BaseException:
            await self.stop()
            raise
        self.ready = self.events(self._awaited)[0]
        return self

    async def __aexit__(self, failed, *_):
        await self.stop()
        if failed:
            print("".join(self.lines[-100:] + self.errors))

    async def stop(self, number=signal.SIGTERM):
        """Returns the exit status."""
        if self.process.returncode is None:
            self.process.send_signal(number)
        await self._reading
        return await self.process.wait()

    def events(self, name, /, **fields):
        wanted = {"event": name, **fields}.items()
        lines = (line for line in self.lines if name in line)
        return [event for event in map(json.loads, lines) if wanted <= event.items()]

    async def logged(self, name, /, **fields):
        return (await eventually(lambda: self.events(name, **fields), timeout=90))[0]

    @contextmanager
    def not_reading_the_log(self):
        pipe = self.process._transport.get_pipe_transport(1)
        pipe.pause_reading()
        try:
            yield
        finally:
            pipe.resume_reading()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    async def get(self, path, user_agent=CRAWLER, **headers):
        url = f"http://{self.ready['listen']}{path}"
        async with aiohttp.request("GET", url, headers={"User-Agent": user_agent, **headers}) as r:
            return Answer(r.status, r.headers.get("Cache-Status"), await r.text())

    async def run(self, *arguments):
        """Run an admin command as an operator in the same folder would."""
        return await prerender(*arguments, cwd=self.folder, env=self._env, program=self._program)

    async def admin(self, *arguments):
        finished = await self.run(*arguments, "--json")
        assert finished.status == 0, finished.stderr
        return json.loads(finished.stdout)


async def _collect(stream, lines):
    async for line in stream:
        lines.append(line.decode())
