"""The canary's samples and readings."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from control.db.baselines import PROBED
from control.db.transaction import Transaction
from protos.baseline_pb2 import Baseline
from protos.probe_pb2 import CanaryReading

type Group = tuple[str, str, str]
"""A route, a rule and a template."""

# Multiplying by a large number scatters the ids, so the same URLs are chosen each time, from all
# over. A route's templates take turns to fill its sample, and each gets at least one place.
_SAMPLE = f"""
    SELECT route, rule, template, id FROM (
        SELECT *, row_number() OVER (PARTITION BY route, rule ORDER BY turn, template) AS place
        FROM (
            SELECT t.route, b.rule, b.template, t.id, row_number() OVER (
                PARTITION BY t.route, b.rule, b.template ORDER BY t.id * 2654435761 % 4294967296
            ) AS turn
            FROM baselines b JOIN targets t ON t.id = b.target_id
            WHERE {PROBED} AND b.cause != 'not_watched'
        ) AS scattered WHERE turn <= :size
    ) AS ranked WHERE place <= :size OR turn = 1 ORDER BY route, rule, template, id
"""


def readings(tx: Transaction) -> list[CanaryReading]:
    stored = tx.db.column("SELECT reading FROM canary_readings ORDER BY route, rule, template")
    return [CanaryReading.FromString(reading) for reading in stored]


def choose_canary(tx: Transaction) -> dict[Group, list[int]]:
    groups = defaultdict(list)
    for route, rule, template, i in tx.db.rows(_SAMPLE, size=tx.settings.probe.canary.sample):
        groups[route, rule, template].append(i)
    return groups


def forget_canary_but(tx: Transaction, groups: dict[Group, list[int]]) -> None:
    chosen = [target_id for ids in groups.values() for target_id in ids]
    tx.db.run("DELETE FROM canary_samples WHERE NOT target_id IN :ids", ids=[0, *chosen])
    tx.db.run_many(
        "DELETE FROM canary_readings WHERE route = ? AND rule = ? AND template = ?",
        [group for r in readings(tx) if (group := (r.route, r.rule, r.template)) not in groups],
    )


def canary_samples(tx: Transaction, ids: Collection[int]) -> dict[int, Baseline]:
    query = "SELECT target_id, data FROM canary_samples WHERE target_id IN :ids"
    return {i: Baseline.FromString(data) for i, data in tx.db.rows(query, ids=list(ids))}


def put_canary(
    tx: Transaction, taken: Sequence[CanaryReading], samples: dict[int, Baseline]
) -> None:
    tx.db.run_many(
        "INSERT INTO canary_samples SELECT id, :data FROM targets WHERE id = :id"
        " ON CONFLICT (target_id) DO UPDATE SET data = excluded.data",
        [{"id": i, "data": sample.SerializeToString()} for i, sample in samples.items()],
    )
    tx.db.run_many(
        "INSERT INTO canary_readings VALUES (?, ?, ?, ?)"
        " ON CONFLICT (route, rule, template) DO UPDATE SET reading = excluded.reading",
        [(r.route, r.rule, r.template, r.SerializeToString()) for r in taken],
    )
