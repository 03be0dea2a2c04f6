from control.db.purges import MOST_KEPT


async def purged_at(control, *paths):
    return [(await control.read(path)).purged_at for path in paths]


async def test_a_prefix_reaches_urls_without_a_row(start_control, store_settings, clock):
    control = await start_control(**store_settings)
    await control.admin("Purge", url="/café_1/", prefix=True)
    assert await purged_at(control, "/café_1/Dead?a", "/caféx1/dead") == [clock.now(), 0]
    assert await control.states() == {}


async def test_a_purge_that_makes_room_still_holds(control, clock):
    first = clock.now()
    for number in range(MOST_KEPT + 1):
        await control.admin("Purge", url=f"/{number}/", prefix=True)
        clock.advance(1)
    assert await purged_at(control, "/0/dead", "/1/dead", "/other") == [first, first + 1, first]
