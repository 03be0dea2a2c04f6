"""One device's page is served to the others only while samples vouch for that."""

import pytest

from control.maintenance.copies import recall_copies
from control.model.sharing import ALIKE_URLS, WRONG_COPIES
from control.results.recorder import Delivery
from protos.render_pb2 import DeviceResult, Job
from tests.kit.control import SITE
from tests.kit.renderer import failure, page, redirect, result_for
from tests.kit.sitemaps import list_urls
from tests.kit.storefront import exchange, observed, sqlite_only

COPY = DeviceResult(is_copy=True)
COPIES = 5


def product(n, extra="", *, headers=(), markdown=None, **data):
    html = f"<h1>Product {n}</h1>{extra}"
    api = exchange(f"/api/p/{n}", {"name": f"Product {n}", **data}, headers=headers)
    observations = observed([exchange(f"/p/{n}", "<div id=app></div>"), api], html)
    return page(html, markdown=markdown, observations=observations)


class SampledShop:
    """Its first pages are samples that agree, the next are copies, and the last few are new."""

    async def open(self, start_control, origin, **settings):
        self.control = await start_control(**settings)
        await list_urls(self.control, origin, *(f"/p/{n}" for n in range(20)))
        self.grants = {}
        return self

    async def grant(self, n):
        if n not in self.grants:
            await self.control.admin("Revalidate", url=f"/p/{n}")
            claimed = await self.control.claim()
            self.grants |= {int(it.key.removeprefix(f"{SITE}/p/")): it for it in claimed}
        return self.grants[n]

    async def render(self, n, mobile=None, desktop=None):
        grant, desktop = await self.grant(n), desktop or product(n)
        del self.grants[n]
        job = Job(token=grant.token, devices=grant.devices)
        delivery = Delivery(grant, result_for(job, desktop, mobile=mobile or desktop))
        plane = self.control.plane
        return (await plane.store.write(plane.recorder.record, [delivery]))[0]

    async def share(self):
        permits = [(await self.render(n)).permit for n in range(ALIKE_URLS)]
        for n in range(ALIKE_URLS, ALIKE_URLS + COPIES):
            assert (await self.render(n, COPY)).outcome == "rendered"
        return permits

    async def copies(self):
        """For the copied URLs: whether phones are served, and their states, after any recall."""
        await recall_copies(self.control.plane.store)
        paths = [f"/p/{n}" for n in range(ALIKE_URLS + WRONG_COPIES, ALIKE_URLS + COPIES)]
        assert all([(await self.control.read(path)).page for path in paths])
        served = {bool((await self.control.read(path, "mobile")).page) for path in paths}
        waits = {(await self.control.explain(path)).state != "fresh" for path in paths}
        return served.pop() if len(served) == 1 else None, waits.pop() if len(waits) == 1 else None


@pytest.fixture
async def catalogue(start_control, origin):
    return await SampledShop().open(start_control, origin)


async def test_a_template_is_shared_until_a_page_like_its_copies_reads_differently(catalogue):
    *early, permit = await catalogue.share()
    assert (set(map(bool, early)), permit.route, permit.is_revoked) == ({False}, "default", False)
    desktop, mobile = [
        (await catalogue.control.read("/p/12", it)).page for it in ("desktop", "mobile")
    ]
    assert desktop == mobile
    assert await catalogue.copies() == (True, False)

    assert (await catalogue.render(15, product(15, "Get our app"))).permit.is_revoked
    assert await catalogue.copies() == (False, True)
    assert (await catalogue.control.read("/p/15", "mobile")).page
    # Another renderer had not heard yet.
    late = await catalogue.render(16, COPY)
    assert (late.outcome, late.permit.is_revoked) == ("superseded", True)
    assert not (await catalogue.control.read("/p/16")).page
    for n in range(ALIKE_URLS):
        assert (await catalogue.render(n)).permit.is_revoked


@sqlite_only
@pytest.mark.parametrize(
    ("desktop", "mobile", "still_served"),
    [
        (product(15), redirect("https://m.shop.example/p/15", 302), False),
        (product(15), product(15, "<hr>"), True),
        (product(15), product(15, headers={"Vary": "User-Agent"}), True),
        (product(15, video=True), product(15, "Tap to play", video=True), True),
    ],
    ids=["redirect", "markup", "vary", "new trait"],
)
async def test_every_difference_has_the_copies_rendered_again(
    catalogue, desktop, mobile, still_served
):
    await catalogue.share()
    await catalogue.render(15, mobile, desktop)
    assert await catalogue.copies() == (still_served, True)


@sqlite_only
async def test_copies_that_keep_turning_out_wrong_are_withdrawn_after_all(catalogue):
    await catalogue.share()
    await catalogue.render(15, product(15, "<hr>"))
    for n in range(ALIKE_URLS, ALIKE_URLS + WRONG_COPIES):
        assert await catalogue.copies() == (True, True)
        await catalogue.render(n, product(n, "Get our app"))
    assert await catalogue.copies() == (False, True)


@sqlite_only
async def test_a_copy_needs_samples_of_its_traits_and_a_device_that_works(catalogue):
    assert (await catalogue.render(19, COPY)).outcome == "superseded"
    await catalogue.share()
    assert (await catalogue.render(15, COPY, product(15, sale=True))).outcome == "superseded"
    await catalogue.render(15, desktop=product(15, sale=True))
    assert (await catalogue.render(16, COPY, product(16, sale=True))).outcome == "rendered"
    assert (await catalogue.render(17, failure())).permit.is_revoked
    assert (await catalogue.render(18, COPY)).outcome == "superseded"
    assert not (await catalogue.grant(17)).may_share
    assert await catalogue.copies() == (True, False)


@sqlite_only
async def test_a_url_that_has_differed_is_not_copied_under_a_new_template(catalogue):
    await catalogue.render(0, product(0, "Get our app"))
    await catalogue.render(1)
    assert [(await catalogue.grant(n)).may_share for n in (0, 1)] == [False, True]


@sqlite_only
async def test_devices_with_one_page_have_one_markdown(catalogue):
    await catalogue.render(0, product(0, markdown="narrow"), product(0, markdown="wide"))
    pages = [(await catalogue.control.read("/p/0", it)).page for it in ("desktop", "mobile")]
    assert pages[0] == pages[1]


@sqlite_only
async def test_sharing_can_be_turned_off(catalogue):
    await catalogue.share()
    catalogue.control.change_settings(devices={"share": "never"})
    late = await catalogue.render(15, COPY)
    assert (late.outcome, late.permit.is_revoked) == ("superseded", True)
    assert not (await catalogue.grant(0)).may_share
