"""Pages whose requests failed, and pages that declare an error."""

from prerender_core import serving
from prerender_core.settings.serving import ServeSettings
from protos.render_pb2 import DeviceResult, Failure
from tests.kit.control import SITE
from tests.kit.renderer import failure, page

TEXT = "word " * 30
PRICE = f"GET {SITE}/api/price"


def without_price(text, status=404):
    seen = page(text, failed_requests=[PRICE])
    if status == 404:
        return seen
    detail = f"{PRICE}?t=1: status {status}"
    return DeviceResult(failure=Failure(reason="request_failed", detail=detail, page=seen.snapshot))


async def outcomes(control, path, *story):
    return [(await control.render(path, seen)).outcome for seen in story]


async def test_a_request_that_has_always_failed_does_not_keep_a_page_out(control):
    story = [without_price(TEXT), without_price(TEXT + "new")]
    assert await outcomes(control, "/404", *story) == ["rendered", "rendered"]
    story = [without_price(TEXT, 500)] * 2 + [without_price(TEXT + "new", 500)]
    assert await outcomes(control, "/500", *story) == ["failed", "rendered", "rendered"]
    assert await outcomes(control, "/bare", *[without_price("Mugs", 500)] * 2) == ["failed"] * 2


async def test_a_newly_failed_request_replaces_a_good_page_only_if_nothing_changed(control):
    for status in (404, 500):
        path, worse = f"/{status}", without_price(TEXT, status)
        await control.render(path, page(TEXT + "9.50"))
        assert await outcomes(control, path, worse, worse, worse) == ["failed"] * 3
        assert (await control.admin("GetSnapshot", url=path)).html == TEXT + "9.50"
        assert await outcomes(control, path, without_price(TEXT + "9.50", status)) == ["rendered"]


async def served(control, path):
    reading = await control.read(path)
    decision = serving.choose_source(reading, False, ServeSettings(), control.clock.now())
    return reading.verdict.status if decision.reason == "declared" else decision.source.name


async def test_a_declared_error_reaches_crawlers_until_the_page_renders(control):
    for status in (400, 401, 403, 451, 503):
        await control.render("/a", failure("declared_status", status))
        assert await served(control, "/a") == status
    await control.render("/a", page(TEXT))
    assert await served(control, "/a") == "PAGE"
    await control.render("/b", failure("declared_status", 500))
    assert await served(control, "/b") == "ORIGIN"


async def test_a_declared_error_costs_no_stored_page(control):
    await control.render("/a", page(TEXT))
    answers = []
    for status in (503, 503, 451, 451, 451):
        await control.render("/a", failure("declared_status", status))
        answers.append(await served(control, "/a"))
    assert answers == ["PAGE", "PAGE", "PAGE", 451, 451]
    assert (await control.admin("GetSnapshot", url="/a")).html == TEXT
