"""Throwaway servers on loopback. A missing one fails the test; it never skips."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg


def find_program(name):
    folders = [
        *os.get_exec_path(),
        *sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True),
        "/usr/sbin",
        str(Path(__file__).parents[2] / ".tools/bin"),
    ]
    found = shutil.which(name, path=os.pathsep.join(folders))
    assert found, f"{name} is not installed; scripts/test installs it"
    return Path(found).resolve() if name == "initdb" else Path(found)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """A child process that can be stopped and started again on the same port."""

    stop_signal = signal.SIGTERM
    user = None

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="prerender-test-"))
        self.process = None

    def command(self):
        raise NotImplementedError

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, user=self.user, stdout=output, stderr=output
            )
        deadline = time.monotonic() + 60
        while not self.is_ready():
            assert self.process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)

    def stop(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class RedisServer(Server):
    def __init__(self, *arguments):
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._arguments = arguments

    def command(self):
        address = ("--bind", "127.0.0.1", "--port", str(self.port))
        return [find_program("redis-server"), *address, "--save", "", *self._arguments]


class PostgresServer(Server):
    stop_signal = signal.SIGINT
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def __init__(self, *, durable=False):
        super().__init__()
        self._durable = durable
        self._names = (f"test_{n}" for n in itertools.count())
        if self.user:
            shutil.chown(self.folder, self.user)
        initdb = find_program("initdb")
        self._postgres = initdb.with_name("postgres")
        subprocess.run(
            [initdb, "-D", "data", "-U", "prerender", "-A", "trust", "-E", "UTF8", "--no-sync"],
            cwd=self.folder,
            user=self.user,
            check=True,
            capture_output=True,
        )

    def command(self):
        address = ("-h", "127.0.0.1", "-p", str(self.port), "-k", "")
        return [self._postgres, "-D", "data", *address, *([] if self._durable else ["-F"])]

    def url(self, database="postgres"):
        return f"postgresql://prerender@127.0.0.1:{self.port}/{database}"

    def is_ready(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self, like=None):
        """Empty, or a copy of the database at the URL `like`."""
        name = next(self._names)
        self._run(f"CREATE DATABASE {name} TEMPLATE {_name_in(like) if like else 'template1'}")
        return self.url(name)

    @contextmanager
    def database(self, like=None):
        """Dropped at once: each is 8 MB in 300 files, slow to delete once they reach the disk."""
        url = self.new_database(like)
        yield url
        self._run(f"DROP DATABASE {_name_in(url)} WITH (FORCE)")

    def _run(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as db:
            db.execute(statement)


def _name_in(url):
    return url.rpartition("/")[2]
