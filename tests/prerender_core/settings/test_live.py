import pytest
from structlog.testing import capture_logs

from prerender_core.settings import live as live_module
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import load_settings
from prerender_core.settings.values import Address
from prerender_core.telemetry.companion import in_background
from tests.kit.waiting import eventually

SITE = "origin: http://127.0.0.1:1\n"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "settings.yaml").write_text(SITE)
    return tmp_path / "settings.yaml"


@pytest.fixture
async def live(file, monkeypatch):
    monkeypatch.setattr(live_module, "FILE_POLL_SECONDS", 0.01)
    flags = {"serve.stale_for": "1h", "proxy.listen": "127.0.0.1:0"}
    settings = load_settings(file, flags, environment={})
    bound = settings.proxy.model_copy(update={"listen": Address("127.0.0.1", 4321)})
    live = LiveSettings(settings.model_copy(update={"proxy": bound}))
    async with in_background(live.follow_file()):
        yield live


async def test_an_edit_applies_under_flags_and_overrides(live, file):
    heard = []
    live.on_change(lambda _: 1 / 0)
    live.on_change(heard.append)
    live.override({"serve.mode": "off"})

    file.write_text(SITE + "serve: {miss_wait: 1s, stale_for: 2h, mode: shadow}")

    await eventually(lambda: live.current.serve.miss_wait == 1)
    assert (live.current.serve.stale_for, live.current.serve.mode) == (3600, "off")
    assert heard[-1] is live.current
    live.override({})
    assert live.current.serve.mode == "shadow"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SITE + "serve: {miss_wait: 1s}\ndevices: {default: []}", "devices.default"),
        (SITE + "negative: {expiry_timezone: Mars/Olympus}", "negative.expiry_timezone"),
        (SITE + "serve: {", "line 2"),
        ("", "no site to serve"),
        (None, "cannot read"),
    ],
)
async def test_a_bad_edit_changes_nothing_until_it_is_mended(live, file, text, words):
    before = live.current
    file.unlink() if text is None else file.write_text(text)

    assert words in await eventually(lambda: live.refused)
    assert live.current is before

    file.write_text(SITE)
    await eventually(lambda: not live.refused)


async def test_what_needs_a_restart_says_so_and_stays_as_it_is(live, file):
    with capture_logs() as lines:
        file.write_text(SITE + "proxy: {workers: 4, express_lane: false}\nlog: {level: info}")
        await eventually(lambda: not live.current.proxy.express_lane)

    assert (live.current.proxy.workers, live.current.proxy.listen.port) == (1, 4321)
    assert live.awaiting_restart == lines[-1]["keys"] == ["proxy.workers"]
    file.write_text(SITE)
    await eventually(lambda: not live.awaiting_restart)
