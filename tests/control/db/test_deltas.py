"""A large previous snapshot takes little room, and comes back whole."""

import gzip
import random

from control.maintenance.rounds import pack_previous_pages
from tests.kit.renderer import page

TEXT = random.Random(1).randbytes(40_000).hex(" ", 3)


def priced(price, text=TEXT):
    return page(f"<p>{price}</p>{text}", markdown=f"{price}\n\n{text}")


async def bodies(control):
    return await control.plane.store.read(lambda tx: tx.db.value("SELECT count(*) FROM bodies"))


async def test_a_packed_page_is_shown_and_rolled_back_as_it_was(control):
    for price in (10, 11, 12):
        await control.render("/a", priced(price))
        await pack_previous_pages(control.plane.store)
        assert await bodies(control) == 2
    shown = await control.admin("GetSnapshot", url="/a")
    assert (shown.previous_html, shown.html) == (f"<p>11</p>{TEXT}", f"<p>12</p>{TEXT}")

    await control.admin("Rollback", url="/a")
    back, expected = (await control.read("/a", "mobile")).page, priced(11).snapshot
    assert (back.digest, gzip.decompress(back.gzip)) == (
        expected.digest,
        shown.previous_html.encode(),
    )
    markdown = await control._reader.read(control.key("/a"), "desktop", "default", True, timeout=30)
    assert gzip.decompress(markdown.page.gzip) == gzip.decompress(expected.markdown.gzip)
    assert await bodies(control) == 2


async def test_a_packed_page_outlives_the_page_that_it_differs_from(control):
    for price in (10, 11):
        await control.render("/a", priced(price))
    await pack_previous_pages(control.plane.store)
    control.plane.recorder._disk.tight = True  # so the next page does not become a previous one
    await control.render("/a", priced(12))
    assert (await control.admin("GetSnapshot", url="/a")).previous_html == f"<p>10</p>{TEXT}"
    await control.admin("Purge", url="/a")
    assert await bodies(control) == 0


async def test_a_page_that_has_little_in_common_with_the_next_stays_whole(control):
    await control.render("/a", priced(10))
    await control.render("/a", priced(10, random.Random(2).randbytes(40_000).hex(" ", 3)))
    await pack_previous_pages(control.plane.store)
    assert await bodies(control) == 4
    assert (await control.admin("GetSnapshot", url="/a")).previous_html == f"<p>10</p>{TEXT}"
