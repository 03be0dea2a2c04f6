"""What crawlers have fetched, from their requests to the admin API."""

from protos.edge_pb2 import ReportVisitsRequest
from proxy_addons.edge.fetches import MAX_WAITING, FetchBuffer
from tests.kit.control import SITE
from tests.kit.proxy import GOOGLEBOT
from tests.kit.renderer import page
from tests.kit.sitemaps import list_urls
from tests.kit.waiting import eventually


async def test_each_request_is_counted_and_the_last_for_each_url_is_kept(
    proxy, plane, origin, clock
):
    origin.serve("/dead", status=404)
    origin.serve("/old", status=301, headers={"Location": "/a"})
    await list_urls(plane, origin, "/a", "/b", "/never")
    for path in ("/a", "/b"):
        await plane.render(path, page(markdown="Mug"))
    clock.advance("1m")
    for target in ("/a", "/a?utm_source=x", "/b", "/dead", "/old", "/unknown", "/app.js"):
        await proxy.ask(target, agent=GOOGLEBOT)
    await proxy.ask("/a", agent="Twitterbot/1.0")
    await proxy.ask("/a")

    async def activity(requests):
        async def counted():
            found = {it.name: it for it in (await plane.admin("ListCrawlers")).crawlers}
            return found if sum(it.requests for it in found.values()) == requests else None

        await eventually(counted)
        return await counted()  # its analysis began after the last report had arrived

    async def pages(only):
        listed = await plane.admin("ListFetches", only=only)
        return [it.url.removeprefix(SITE) for it in listed.fetches]

    crawlers = await activity(7)
    google = crawlers["googlebot"]
    assert (google.hits, google.misses, google.dead, google.redirects) == (3, 1, 1, 1)
    assert (google.junk, google.coverage.share, google.coverage.never_fetched) == (1, 2 / 3, 1)
    assert (crawlers["twitterbot"].hits, crawlers["twitterbot"].HasField("coverage")) == (1, False)
    [fetch] = (await plane.explain("/unknown")).fetches
    assert (fetch.crawler, fetch.status, fetch.got) == ("googlebot", 200, "origin")
    assert await pages("never_fetched") == ["/never"]

    clock.advance("1m")
    await plane.render("/a", page("<p nonce=2>Rendered", markdown="Mug"))
    await plane.render("/b", page("<p>Blue", markdown="Blue mug"))
    assert await pages("changed_since") == ["/b"]
    await proxy.ask("/b", agent=GOOGLEBOT)
    await activity(8)
    assert await pages("changed_since") == []

    clock.advance("31d")
    coverage = (await activity(0))["googlebot"].coverage
    assert (coverage.fetched, coverage.never_fetched) == (0, 1)


def test_the_buffer_is_bounded_and_loses_nothing_to_a_failed_report(clock):
    shed, report = [], ReportVisitsRequest()
    buffer = FetchBuffer(clock, shed.append)
    buffer.tracked = frozenset({"googlebot"})
    for number in (*range(MAX_WAITING + 1), 0):
        buffer.note("googlebot", f"/{number}", 200, "page", False, "digest")
    buffer.move_into(report, 10)
    buffer.put_back(report)
    buffer.move_into(report := ReportVisitsRequest(), 2 * MAX_WAITING)
    assert (len(report.fetches), shed) == (MAX_WAITING, ["fetches_shed"])
    assert [it.requests for it in report.fetch_counts] == [MAX_WAITING + 2]
