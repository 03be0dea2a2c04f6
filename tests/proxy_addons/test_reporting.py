"""What the proxy tells the control plane and the log, and what that may cost a crawler."""

import json
import socket
import subprocess
import sys

from prerender_core.settings.services import ControlSettings
from protos.edge_pb2 import Visit
from proxy_addons.edge.client import EdgeClient
from proxy_addons.edge.visits import MAX_WAITING, VisitBuffer

LOGGING = """
import asyncio, structlog
from prerender_core.logs import configure_logs
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from prerender_core.telemetry.meters import Meters
from proxy_addons.policy.access_log import AccessLog
from proxy_addons.policy.figures import Figures
from proxy_addons.policy.messages import Request, Sender

async def main():
    configure_logs("proxy")
    structlog.get_logger().info(
        "request", method="GET", url='/"a"', status=200, crawler=None, device=None, route=None,
        decision="pass", reason="person", client="::1", duration_ms=1.5, error="cut",
    )
    log = AccessLog(LiveSettings(check_settings({})), Figures(Meters()))
    request = Request("GET", b"/", "HTTP/1.1", Sender([], "::1", False))
    for _ in range(100):
        log.write((request, '/"a"', 200, None, None, "pass", "person", 0.0015, {"error": "cut"}))
    await asyncio.sleep(0.1)

asyncio.run(main())
"""


def drain(buffer):
    reports = list(iter(buffer.take, None))
    visits = [(visit.key, visit.kind) for report in reports for visit in report.visits]
    return visits, dict(reports[0].counts) if reports else {}


def test_visits_are_coalesced_and_a_sighting_is_reported_once_an_hour(clock):
    buffer = VisitBuffer(clock)
    for _ in range(3):
        buffer.add("seen", Visit.KIND_SEEN)
        buffer.add("missed", Visit.KIND_MISSED)
    assert drain(buffer) == ([("missed", Visit.KIND_MISSED), ("seen", Visit.KIND_SEEN)], {})

    buffer.add("seen", Visit.KIND_SEEN)
    assert buffer.take() is None
    clock.advance("1h")
    assert buffer.take() is None
    buffer.add("seen", Visit.KIND_SEEN)
    buffer.put_back(buffer.take())
    assert drain(buffer) == ([("seen", Visit.KIND_SEEN)], {})


def test_a_flood_of_sightings_is_shed_and_counted_and_costs_no_miss(clock):
    buffer = VisitBuffer(clock)
    for n in range(MAX_WAITING + 7):
        buffer.add(f"/{n}", Visit.KIND_SEEN)
    buffer.add("missed", Visit.KIND_MISSED)

    visits, counts = drain(buffer)
    assert (len(visits), visits[0][0], counts) == (MAX_WAITING + 1, "missed", {"visits_shed": 7})


async def test_a_frozen_control_plane_releases_its_waiters(clock, monkeypatch):
    monkeypatch.setattr("proxy_addons.edge.client.PULSE_TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        control = ControlSettings(listen=f"127.0.0.1:{frozen.getsockname()[1]}")
        async with EdgeClient(control, "token", clock) as edge:
            assert (await edge.await_render("a", 600)).reason == "control_unavailable"
            # The next does not even suspend.
            try:
                edge.await_render("b", 600).send(None)
            except StopIteration as done:
                reason = done.value.reason
            assert reason == "control_unavailable"
            assert ("b", Visit.KIND_MISSED) in drain(edge.visits)[0]


def test_an_access_line_has_the_shape_of_every_other():
    output = subprocess.check_output([sys.executable, "-c", LOGGING])
    usual, *fast = map(json.loads, output.splitlines())
    assert len(usual.pop("timestamp")) == len(fast[0]["timestamp"])
    assert [line | {"timestamp": 0} for line in fast] == [usual | {"timestamp": 0}] * 100
