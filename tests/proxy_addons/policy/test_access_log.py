import json
import subprocess
import sys

LOGGING = """
import asyncio, structlog
from prerender_core.logs import configure_logs
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from prerender_core.telemetry.meters import Meters
from proxy_addons.policy.access_log import AccessLog
from proxy_addons.policy.messages import Request, Sender

async def main():
    configure_logs("proxy")
    structlog.get_logger().info(
        "request", method="GET", url='/"a"', status=200, crawler=None, device=None, route=None,
        decision="pass", reason="person", client="::1", duration_ms=1.5, error="cut",
    )
    log = AccessLog(LiveSettings(check_settings({})), Meters())
    request = Request("GET", b"/", "HTTP/1.1", Sender([], "::1", False))
    for _ in range(100):
        log.write((request, '/"a"', 200, None, None, "pass", "person", 0.0015, {"error": "cut"}))
    await asyncio.sleep(0.1)

asyncio.run(main())
"""


def test_an_access_line_has_the_shape_of_every_other():
    output = subprocess.check_output([sys.executable, "-c", LOGGING])
    usual, *fast = map(json.loads, output.splitlines())
    assert len(usual.pop("timestamp")) == len(fast[0]["timestamp"])
    assert [line | {"timestamp": 0} for line in fast] == [usual | {"timestamp": 0}] * 100
