"""The webhook is a scripted server on loopback."""

import json
from contextlib import AsyncExitStack

import grpc
import pytest
from structlog.testing import capture_logs

from control.alerts.alerter import AlertState
from control.db import holds
from prerender_core.store.connection import StoreError
from tests.kit.control import SITE, Control
from tests.kit.origin import ScriptedOrigin
from tests.kit.waiting import eventually
from tests.kit.website import html, product, rendered

SECRET = "/services/T0/s3cret"


@pytest.fixture
async def hook():
    async with ScriptedOrigin() as hook:
        hook.serve(SECRET, "ok")
        yield hook


@pytest.fixture
def settings(hook):
    alerts = {"webhook": hook.url + SECRET, "console_url": "https://console.example"}
    # No renderer is connected, which would otherwise be the first thing announced.
    return {"alerts": alerts | {"bad_for": "30d", "good_for": "0s"}}


async def posted(hook, clock, kind, times):
    """Let time pass until that many messages of a kind have been posted, and return them."""

    def messages():
        clock.advance(5)
        found = [
            it for it in (json.loads(seen.body) for seen in hook.requests) if it["kind"] == kind
        ]
        return found if len(found) >= times else None

    return await eventually(messages)


async def delivered(control, kind):
    async def latest():
        alerts = (await control.admin("GetAlerts")).alerts
        alert = next((it for it in alerts if it.kind == kind), None)
        return alert if alert and alert.delivery == "delivered" else None

    return await eventually(latest)


async def test_a_message_outlasts_a_refusal_and_a_restart(start_control, settings, hook, clock):
    control = await start_control(**settings)
    hook.serve(SECRET, "", status=503)
    with capture_logs() as lines:
        await control.plane.store.write(holds.hold, "default", "most pages lost their title")
        first, _ = (await posted(hook, clock, "hold", 2))[:2]
    assert "the webhook answered 503" in str(lines)
    assert "s3cret" not in str([lines, await control.admin("ListSettings", prefix="alerts")])
    assert first["title"] == "The route default is held"
    assert (first["link"], first["sites"]) == ("https://console.example/#/health", ["shop.example"])

    await control.restart()
    hook.requests.clear()
    hook.serve(SECRET, "ok")
    assert await posted(hook, clock, "hold", 1) == [first]
    assert (await delivered(control, "hold")).attempts > 1
    await control.admin("ReleaseRoute", route="default")
    assert [it["state"] for it in await posted(hook, clock, "hold", 2)] == ["firing", "recovered"]


async def test_a_cluster_says_a_thing_once_though_its_sender_stops(
    settings, hook, clock, database, origin, tmp_path
):
    tree = settings | {"origin": origin.url, "site": SITE, "data": tmp_path}
    async with AsyncExitStack() as first_running:
        first = await first_running.enter_async_context(
            Control(clock, store={"url": database}, **tree)
        )
        await eventually(lambda: first.plane.singletons.is_running("alerts"))
        async with Control(clock, store={"url": database}, **tree) as second:
            await second.plane.store.write(holds.hold, "default", "most pages failed")
            await posted(hook, clock, "hold", 1)
            await delivered(second, "hold")
            await first_running.aclose()
            await second.admin("ReleaseRoute", route="default")
            messages = await posted(hook, clock, "hold", 2)
    assert [it["state"] for it in messages] == ["firing", "recovered"]


async def test_a_kind_of_finding_is_announced_when_it_spreads_and_not_before(
    start_control, settings, hook, clock
):
    async def render(paths, **faults):
        for path in paths:
            await control.render(path, rendered(SITE + path, html(path, **faults)))
        await control.admin("GetSiteReport")

    async def has_seen_the_report():
        clock.advance(5)
        return (await control.plane.store.read(AlertState.read)).has_seen_report

    alerts = settings["alerts"] | {"finding_urls": 2}
    control = await start_control(alerts=alerts, probe={"enabled": False})
    await render(["/a", "/b"], title=None)
    await eventually(has_seen_the_report)
    await render(["/c"], head=product(availability=None))
    await render(["/d", "/e"], head=product().replace('"EUR"', "EUR"), h1=None)
    [message] = await posted(hook, clock, "finding", 1)
    assert (message["title"], message["link"]) == (
        "New on 2 URLs: JSON-LD does not parse",
        "https://console.example/#/report",
    )
    assert message["detail"].endswith(f"See {SITE}/d")


async def test_a_store_that_fails_is_announced_all_the_same(
    start_control, settings, hook, clock, monkeypatch
):
    async def failing(*_):
        raise StoreError("disk I/O error")

    control = await start_control(alerts=settings["alerts"] | {"bad_for": "0s"})
    await posted(hook, clock, "health", 1)
    with monkeypatch.context() as patch:
        patch.setattr(control.plane.store, "read", failing)
        patch.setattr(control.plane.store, "write", failing)
        messages = await posted(hook, clock, "health", 2)
    assert [it["title"].partition(" (")[0] for it in messages] == [
        "Health check is bad: Renderers",
        "Health check is bad: Store",
    ]


async def test_a_test_message_is_sent_at_once_or_fails_in_words(control, settings, hook):
    with pytest.raises(grpc.aio.AioRpcError, match=r"set alerts\.webhook"):
        await control.admin("SendTestAlert")
    control.change_settings(alerts=settings["alerts"] | {"format": "slack"})
    assert (await control.admin("SendTestAlert")).delivery == "delivered"
    assert "*shop.example: This is a test*" in json.loads(hook.requests[0].body)["text"]
    await hook.stop()
    with pytest.raises(grpc.aio.AioRpcError, match="did not answer") as failed:
        await control.admin("SendTestAlert")
    assert "s3cret" not in failed.value.details()
