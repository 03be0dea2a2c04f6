import random
from collections import Counter

from control.db import lanes, targets
from control.model.admission import new_target
from control.model.target import NEVER
from tests.kit.control import SITE


def shuffle(tx, chance):
    """Adds, moves, marks and deletes some rows."""
    keys = (f"{SITE}/{chance.randrange(60)}" for _ in range(10))
    new = [new_target(tx.settings.served.locate(key), tx.now) for key in keys]
    targets.add(tx, new, "test")
    doomed, *rows = chance.sample(targets.select(tx, ""), 7)
    tx.db.run("DELETE FROM targets WHERE id = :id", id=doomed.id)
    for row in rows:
        offset = chance.choice([0, 1, -1, lanes.SLOT_SECONDS, -lanes.SLOT_SECONDS, NEVER])
        moved = row._replace(
            due_at=tx.now + offset,
            strikes=chance.randrange(2),
            changed_at=chance.choice([None, tx.now]),
            unserved_since=chance.choice([None, tx.now]),
        )
        targets.save(tx, [(row, moved)])


def tallied_and_counted(tx):
    rows = targets.select(tx, "")
    return lanes.count_rows(tx, lanes.heads(tx)), lanes.LaneCounts(
        Counter(row.lane for row in rows),
        Counter(row.lane for row in rows if row.due_at <= tx.now),
        sum(row.unserved_since is not None for row in rows),
        sum(row.changed_at is not None for row in rows),
    )


async def test_the_tally_equals_a_count_of_the_rows(control, clock):
    store, chance = control.plane.store, random.Random(1)
    for step in range(20):
        await store.write(shuffle, chance)
        if step % 3 == 0 and control.settings.current.store.url:
            await store.write(lanes.fold_totals)
            repeats = "SELECT 1 FROM tallies GROUP BY lane, slot HAVING count(*) > 1"
            assert not await store.read(lambda tx, query: tx.db.rows(query), repeats)
        tallied, counted = await store.read(tallied_and_counted)
        assert tallied == counted
        clock.advance(chance.choice([0, 1, 299, lanes.SLOT_SECONDS]))
