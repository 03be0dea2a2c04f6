"""A process that sends heartbeats, without the process."""

from prerender_core.rpc import bearer
from prerender_core.telemetry.catalogue import REQUESTS
from prerender_core.telemetry.meters import Meters
from protos.edge_pb2 import NodeReport
from protos.edge_pb2_grpc import EdgeStub
from tests.kit.control import TOKEN


class ScriptedNode:
    def __init__(self, control, name="proxy-a", *, host="a"):
        self.meters = Meters()
        self._control = control
        role = name.partition("-")[0]
        self._identity = {"name": name, "role": role, "host": host, "interval_seconds": 5}
        self._started_at = control.clock.now()

    async def served(self, count, decision="hit", reason="fresh", crawler="googlebot"):
        self.meters.values(REQUESTS)[crawler, "default", decision, reason] += count
        await self.beat()

    async def beat(self, **fields):
        report = NodeReport(
            **self._identity, started_at=self._started_at, samples=self.meters.samples(), **fields
        )
        await EdgeStub(self._control.channel).Heartbeat(report, metadata=bearer(TOKEN))
