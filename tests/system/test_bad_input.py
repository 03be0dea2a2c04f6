"""Each mistake gets one line that names the cause and the fix."""

import pytest

from tests.kit.services import free_port
from tests.kit.system import ANY_PORTS, prerender


@pytest.mark.parametrize(
    ("settings", "flags", "words"),
    [
        ("serve: {miss_wait: soon}", [], ["serve.miss_wait", "8s"]),
        ("serve: {mis_wait: 1s}", [], ["serve.mis_wait", "did you mean miss_wait"]),
        ("", ["--workers", "0"], ["proxy.workers", "greater than 0"]),
        ("", ["--listen", "{busy}"], ["{busy}", "in use", "--listen"]),
        ("", ["--control-listen", "{busy}"], ["{busy}", "in use", "--control-listen"]),
        ("", ["--data", "settings.yaml/data"], ["data folder", "--data"]),
        ("", ["--orign", "x"], ["--orign", "--origin"]),
        ("\ufeffrenderer:\r\n  browser: /no/chromium\r\n", [], ["/no/chromium", "install"]),
    ],
)
async def test_up_refuses(origin, tmp_path, settings, flags, words):
    busy = f"127.0.0.1:{origin.port}"
    (tmp_path / "settings.yaml").write_bytes(settings.encode())
    arguments = ("up", "--origin", origin.url, "--config", "settings.yaml", *ANY_PORTS)

    finished = await prerender(*arguments, *(f.format(busy=busy) for f in flags), cwd=tmp_path)

    for word in words:
        assert word.format(busy=busy) in finished.complaint
    assert '"ready"' not in finished.stdout


async def test_up_needs_a_site(tmp_path):
    assert "--origin URL" in (await prerender("up", *ANY_PORTS, cwd=tmp_path)).complaint


async def test_an_admin_command_says_that_nothing_answers(tmp_path):
    address, env = f"127.0.0.1:{free_port()}", {"PRERENDER_TOKEN": "token"}
    finished = await prerender("status", "--control", address, "--json", cwd=tmp_path, env=env)
    assert f"no control plane answers at {address}" in finished.complaint
    assert finished.stdout == ""
