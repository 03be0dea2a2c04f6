"""Visit reports, and waits for renders."""

import socket

from prerender_core.settings.services import ControlSettings
from protos.edge_pb2 import Visit
from proxy_addons.edge.client import MAX_WAITING, EdgeClient, VisitBuffer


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
    monkeypatch.setattr("proxy_addons.edge.client.HEALTH_TIMEOUT", 0.1)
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
