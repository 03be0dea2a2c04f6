"""Redis as it is run in production: sharded, or watched by a sentinel."""

import time
from contextlib import ExitStack, contextmanager

import redis

from tests.kit.services import RedisServer, Server, find_program, free_port

SLOTS = 16384


def client_of(server, **options):
    return redis.Redis("127.0.0.1", server.port, decode_responses=True, **options)


@contextmanager
def redis_cluster(shards=2):
    with ExitStack() as stack:
        buses = [str(free_port()) for _ in range(shards)]
        servers = [
            stack.enter_context(RedisServer("--cluster-enabled", "yes", "--cluster-port", bus))
            for bus in buses
        ]
        clients = [stack.enter_context(client_of(server)) for server in servers]
        for n, client in enumerate(clients):
            slots = (SLOTS * n // shards, SLOTS * (n + 1) // shards - 1)
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            client.execute_command("CLUSTER", "MEET", "127.0.0.1", servers[0].port, buses[0])
        deadline = time.monotonic() + 60
        while any(client.cluster("INFO")["cluster_state"] != "ok" for client in clients):
            assert time.monotonic() < deadline, "the cluster did not form"
            time.sleep(0.05)
        yield servers


class SentinelServer(Server):
    def __init__(self, *lines):
        super().__init__()
        (self.folder / "sentinel.conf").write_text("\n".join(lines) + "\n")

    def command(self):
        address = ("--bind", "127.0.0.1", "--port", str(self.port))
        return [find_program("redis-server"), "sentinel.conf", "--sentinel", *address]
