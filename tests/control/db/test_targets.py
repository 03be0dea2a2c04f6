from control.db import targets
from control.model.admission import new_target
from control.model.target import Cause, Target
from prerender_core.freshness import Standing


async def test_a_new_row_is_stored_whole(control, clock):
    def new(path):
        return new_target(control.settings.current.served.locate_claimed(path), clock.now())

    unusual = {
        name: "naïve \\ '\"" if default == "" else True if default is False else 7
        for name, default in Target._field_defaults.items()
    }
    unusual |= {"standing": Standing.SUPPRESSED, "cause": Cause.PAGE, "lastmod": 0.1 + 0.2}
    batches = [[new("/plain")], [new("/odd")._replace(**unusual), new("/beside-it")]]
    for batch in batches:
        await control.plane.store.write(targets.add, batch, "test")
    await control.plane.store.write(targets.add, [new("/odd")], "known already")
    stored = await control.plane.store.read(targets.select, "ORDER BY id")
    assert [row._replace(id=0) for row in stored] == [*batches[0], *batches[1]]
