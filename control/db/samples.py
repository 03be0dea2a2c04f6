"""The canary's samples and readings, and each route's script bundle."""

from collections import defaultdict

from control.db import targets
from control.db.baselines import PROBED
from control.db.transaction import Transaction
from control.model.target import Target
from control.model.timestamps import timestamp
from protos.baseline_pb2 import Baseline
from protos.probe_pb2 import CanaryReading, Deploy

# Multiplying by this scatters the ids, so the same URLs are chosen each time, from all over.
_SAMPLE = f"""
    SELECT route, rule, id FROM (
        SELECT t.route, b.rule, t.id, row_number() OVER (
            PARTITION BY t.route, b.rule ORDER BY t.id * 2654435761 % 4294967296
        ) AS place
        FROM targets t JOIN baselines b ON b.target_id = t.id
        WHERE {PROBED} AND b.probed_at IS NOT NULL
    ) AS ranked WHERE place <= :size ORDER BY route, rule, id
"""

_WITNESS = """
    SELECT t.key, b.data FROM targets t JOIN baselines b ON b.target_id = t.id
    WHERE t.route = :route AND t.standing = 'active' AND t.rendered_at IS NOT NULL
    ORDER BY t.id LIMIT 1
"""
_PUT = """
    INSERT INTO bundles VALUES (:route, :key, :checksum, NULL, '', '')
    ON CONFLICT (route) DO UPDATE SET key = excluded.key, checksum = excluded.checksum
"""


def readings(tx: Transaction) -> list[CanaryReading]:
    stored = tx.db.column("SELECT reading FROM canary_readings ORDER BY route, rule")
    return [CanaryReading.FromString(reading) for reading in stored]


def choose_canary(tx: Transaction) -> dict[tuple[str, str], list[int]]:
    groups = defaultdict(list)
    for route, rule, target_id in tx.db.rows(_SAMPLE, size=tx.settings.probe.canary.sample):
        groups[route, rule].append(target_id)
    return groups


def forget_canary_but(tx: Transaction, groups: dict[tuple[str, str], list[int]]) -> None:
    chosen = [target_id for ids in groups.values() for target_id in ids]
    tx.db.run("DELETE FROM canary_samples WHERE NOT target_id IN :ids", ids=[0, *chosen])
    tx.db.run_many(
        "DELETE FROM canary_readings WHERE route = :route AND rule = :rule",
        [
            {"route": r.route, "rule": r.rule}
            for r in readings(tx)
            if (r.route, r.rule) not in groups
        ],
    )


def canary_samples(tx: Transaction, ids: list[int]) -> dict[int, Baseline]:
    rows = tx.db.rows("SELECT target_id, data FROM canary_samples WHERE target_id IN :ids", ids=ids)
    return {target_id: Baseline.FromString(data) for target_id, data in rows}


def put_canary(tx: Transaction, reading: CanaryReading, samples: dict[int, Baseline]) -> None:
    tx.db.run_many(
        "INSERT INTO canary_samples SELECT id, :data FROM targets WHERE id = :id"
        " ON CONFLICT (target_id) DO UPDATE SET data = excluded.data",
        [{"id": i, "data": sample.SerializeToString()} for i, sample in samples.items()],
    )
    tx.db.run(
        "INSERT INTO canary_readings VALUES (:route, :rule, :reading)"
        " ON CONFLICT (route, rule) DO UPDATE SET reading = excluded.reading",
        route=reading.route,
        rule=reading.rule,
        reading=reading.SerializeToString(),
    )


def latest_deploys(tx: Transaction) -> list[Deploy]:
    query = "SELECT route, noticed_at, outcome FROM bundles WHERE outcome != '' ORDER BY route"
    return [
        Deploy(route=route, noticed_at=timestamp(at), outcome=outcome)
        for route, at, outcome in tx.db.rows(query)
    ]


def bundle_checksums(tx: Transaction) -> dict[tuple[str, str], int]:
    rows = tx.db.rows("SELECT route, key, checksum FROM bundles")
    return {(route, key): checksum for route, key, checksum in rows}


def first_rendered(tx: Transaction, route: str) -> list[tuple[str, bytes]]:
    """Return the key and baseline of a route's first rendered page, if it has one."""
    return tx.db.rows(_WITNESS, route=route)


def oldest_rendered(tx: Transaction, route: str, most: int) -> list[Target]:
    return targets.select(
        tx,
        "WHERE route = :route AND fresh_until IS NOT NULL AND strikes = 0 AND lease_token IS NULL"
        " ORDER BY rendered_at, id LIMIT :most",
        route=route,
        most=most,
    )


def put_bundle(tx: Transaction, route: str, key: str, checksum: int) -> None:
    tx.db.run(_PUT, route=route, key=key, checksum=checksum)


def open_deploy(tx: Transaction, route: str, outcome: str, sample: str) -> None:
    tx.db.run(
        "UPDATE bundles SET noticed_at = :now, outcome = :outcome, sample = :sample"
        " WHERE route = :route",
        now=tx.now,
        outcome=outcome,
        sample=sample,
        route=route,
    )


def deploys_with(tx: Transaction, outcome: str) -> list[tuple[str, float, str]]:
    query = "SELECT route, noticed_at, sample FROM bundles WHERE outcome = :outcome"
    return tx.db.rows(query, outcome=outcome)


def close_deploy(tx: Transaction, route: str, outcome: str) -> None:
    query = "UPDATE bundles SET outcome = :outcome, sample = '' WHERE route = :route"
    tx.db.run(query, outcome=outcome, route=route)
    tx.log("bundle_judged", route=route, outcome=outcome)
