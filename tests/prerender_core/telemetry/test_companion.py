import socket
from contextlib import suppress

import aiohttp
import pytest
from structlog.testing import capture_logs

from prerender_core.errors import OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from prerender_core.telemetry.companion import Companion
from prerender_core.telemetry.meters import Meters
from tests.kit.services import free_port
from tests.kit.waiting import eventually


def settings(**monitoring):
    return LiveSettings(check_settings({"origin": "http://127.0.0.1:1", "monitoring": monitoring}))


async def get(port, path):
    with suppress(aiohttp.ClientConnectionError):
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}") as response:
            return response.status, (await response.text()).strip()
    return None


@pytest.mark.parametrize(
    ("role", "cut_off"), [("proxy", (200, "ready")), ("renderer", (503, "nobody answers"))]
)
async def test_readiness_follows_the_roles_life(role, cut_off):
    port, sent, faults = free_port(), [], []

    async def send(report):
        sent.append(report)
        if faults:
            raise OperatorError(faults[0])

    live = settings(listen=str(port - 2), heartbeat="10ms")
    async with Companion(role, live, Meters(), send, place=2) as companion:
        assert await eventually(lambda: get(port, "/livez")) == (200, "alive")
        assert await get(port, "/readyz") == (503, "starting")
        async with companion.on_duty():
            assert await get(port, "/readyz") == (200, "ready")
            assert f'prerender_memory_bytes{{node="{role}-' in (await get(port, "/metrics"))[1]
            faults.append("nobody answers")
            sent.clear()
            await eventually(lambda: sent)
            assert await get(port, "/readyz") == cut_off
        assert await get(port, "/readyz") == (503, "draining")
    assert sent[-1].leaving


async def test_timers_re_arm_and_a_busy_port_is_waited_for():
    async def send(_):
        pass

    def logged(event):
        return sum(line["event"] == event for line in lines)

    predecessor = socket.create_server(("127.0.0.1", 0))
    port = predecessor.getsockname()[1]
    live = settings(listen=str(port), health_line="1d")
    with capture_logs() as lines, predecessor:
        async with Companion("proxy", live, Meters(), send) as companion, companion.on_duty():
            await eventually(lambda: logged("monitoring_waits_for_port"))
            predecessor.close()
            await eventually(lambda: get(port, "/livez"))

            assert not logged("alive")
            live.override({"monitoring.health_line": "10ms"})
            await eventually(lambda: logged("alive") >= 3)
