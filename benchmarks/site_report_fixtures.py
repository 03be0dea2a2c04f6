"""A shop's store for the site report's benchmark, filled by a few set-based statements.

Every page has 50 links: 20 that all share, and 30 to products anywhere in the shop. One URL in a
hundred is gone, one title in twenty is shared, and three pages in ten have a script error and
no description.
"""

import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from control.db import lanes
from control.db.transaction import Transaction
from control.maintenance.rerouting import _fingerprint, finish
from control.model.target import Lane
from prerender_core.link_lists import pack_links
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import DAY
from prerender_core.store.connection import Connection, connect
from protos.details_pb2 import PageDetails, StoredDetails
from protos.render_pb2 import Facts, ProductOffer
from tests.kit.control import SITE

# What a 35 KB page compresses to. Both devices get the same one, which is the smaller store.
BODY_BYTES = 10_000
SAMPLED_BODIES = 2000
# The percentage of URLs that each tracked crawler has fetched, in the order of the setting.
FETCHED = (90, 60, 25, 25, 25, 25, 25)
FIRST_NUMBER = 10_000_000

# Stands in a message for the page's number, which SQL puts in.
_NUMBER = "########"
_chance = random.Random(1)
_WORDS = [
    "".join(_chance.choice("bcdfghklmnprstvw") + _chance.choice("aeiou") for _ in range(3))
    for _ in range(2000)
]
_SLUGS = ["-".join(_chance.sample(_WORDS, 3)) for _ in range(9973)]
_NAVIGATION = range(1, 21)

_TARGETS = f"""
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :urls)
    INSERT INTO targets (id, key, route, lane, standing, cause, outcome, listed, cadence, due_at,
                         first_seen_at, rendered_at, fresh_until, verified_at)
    SELECT n, '{SITE}/products/' || (n + {FIRST_NUMBER}) || '-'
                  || (SELECT slug FROM slugs WHERE id = n % {len(_SLUGS)}),
        'default', :lane, 'active', '', 'rendered', TRUE, {DAY}, :due, :now, :now, :due, :now
    FROM numbers
"""
_GONE = """
    UPDATE targets SET lane = :lane, standing = 'suppressed', cause = 'origin', fresh_until = NULL,
        outcome = 'suppressed', reason = 'gone: the origin says 404', verified_at = NULL
    WHERE id % 100 = 99
"""
_FILLED_IN = f"CAST(head || CAST(CAST(t.id + {FIRST_NUMBER} AS text) AS BLOB) || tail AS BLOB)"
_DIGEST = f"(t.id + {FIRST_NUMBER}) || '{'0' * 24}'"
_PAGES = f"""
    INSERT INTO pages (target_id, device, digest, size, headers, modified_at, rendered_at,
                       fresh_until, generation, verified_at, facts)
    SELECT t.id, device, {_DIGEST}, 35000, '', rendered_at, rendered_at, due_at, 0, rendered_at,
        CASE WHEN t.id % 20 = 7 THEN :shared ELSE {_FILLED_IN} END
    FROM targets t CROSS JOIN (SELECT 'desktop' AS device UNION SELECT 'mobile') devices
    CROSS JOIN (SELECT CAST(:head AS BLOB) AS head, CAST(:tail AS BLOB) AS tail) facts
    WHERE standing = 'active' ORDER BY t.id
"""
_DETAILS = f"""
    INSERT INTO page_details SELECT t.id, rendered_at, {_DIGEST}, rendered_at, {_FILLED_IN}
    FROM targets t JOIN variants v ON v.id = t.id % :variants
    WHERE standing = 'active' ORDER BY t.id
"""
# Without what the probe keeps in them, which would make the store larger and our share smaller.
_BASELINES = """
    INSERT INTO baselines (target_id, revision, rule, acted_in, template, cause, has_offers, data)
    SELECT id, 1, '', 0, 'template-' || (1000000 + id % 12), '', TRUE, :stub FROM targets
"""
_SITEMAP = (
    "INSERT INTO sitemaps (id, url, from_settings, walk, next_refresh_at)"
    f" VALUES (1, '{SITE}/sitemap.xml', FALSE, 1, 1e11)",
    "INSERT INTO sitemap_files (id, sitemap_id, url, etag, last_modified, children, entries,"
    f" complete_walk) VALUES (1, 1, '{SITE}/sitemap.xml', '', '', '', 0, 1)",
    "INSERT INTO listings SELECT id, 1, 1 FROM targets",
)


def key_of(number: int) -> str:
    return f"{SITE}/products/{number + FIRST_NUMBER}-{_SLUGS[number % len(_SLUGS)]}"


def details_of(urls: int, *, described: bool = True) -> PageDetails:
    """Make the details of a page, with a place in them for its number."""
    links = map(key_of, (*_NAVIGATION, *(_chance.randint(1, urls) for _ in range(30))))
    details = PageDetails(has_h1=True, main_words=700, links=pack_links(links))
    if described:
        details.description = f"{' '.join(_chance.sample(_WORDS, 20))} {_NUMBER}"
    else:
        details.script_error = f"TypeError at {SITE}/api/{_NUMBER}"
    return details


def fill(settings: Settings, urls: int) -> tuple[int, int]:
    """Return the store's bytes without details and fetches, and how many of those are left out.

    What is left out is the bodies, which are stored empty. A sample of real size measures them.
    """
    db, now = connect(settings, patience=3600), time.time()
    blob = "bytea" if settings.store.url else "BLOB"
    with loading(db, settings):
        db.run("CREATE TEMPORARY TABLE slugs (id integer PRIMARY KEY, slug text)")
        db.run_many("INSERT INTO slugs VALUES (?, ?)", list(enumerate(_SLUGS)))
        lane = Lane("active", "default", int(DAY), listed=True)
        db.run(_TARGETS, urls=urls, lane=str(lane), now=now, due=now + 365 * DAY)
        db.run(_GONE, lane=str(lane._replace(kind="suppressed")))
        for statement in _SITEMAP:
            db.run(statement)
        db.run(f"INSERT INTO bodies SELECT {_DIGEST}, :stub FROM targets t", stub=b"")
        db.run(_BASELINES, stub=b"")
        head, _, tail = _facts(_NUMBER).partition(_NUMBER.encode())
        db.run(_PAGES.replace("BLOB", blob), head=head, tail=tail, shared=_facts("00000000"))
        tx = Transaction(db, now, settings)
        finish(tx, _fingerprint(settings))  # or the control plane would first reroute every row
        if settings.store.url:
            lanes.fold_totals(tx)
        before = db.bytes_used()
        bodies = [(f"sample {n}", os.urandom(BODY_BYTES)) for n in range(SAMPLED_BODIES)]
        db.run_many("INSERT INTO bodies VALUES (?, ?)", bodies)
        left_out = (db.bytes_used() - before) * (urls - SAMPLED_BODIES) // SAMPLED_BODIES
        without_details = db.bytes_used() + left_out

        variants = urls // 10
        db.run(
            f"CREATE TEMPORARY TABLE variants (id integer PRIMARY KEY, head {blob}, tail {blob})"
        )
        db.run_many("INSERT INTO variants VALUES (?, ?, ?)", list(_variants(urls, variants)))
        db.run(_DETAILS.replace("BLOB", blob), variants=variants)
        for crawler, share in zip(settings.crawlers.tracked, FETCHED, strict=True):
            db.run(
                "INSERT INTO fetches SELECT id, :crawler, :now - id % 40 * 86400, 200, 'page'"
                " FROM targets WHERE id % 100 < :share",
                crawler=crawler,
                now=now + 60,
                share=share,
            )
    if settings.store.url:
        db.run("VACUUM ANALYZE")
    db.close()
    return without_details, left_out


def _facts(number: str) -> bytes:
    offer = ProductOffer(sku="SHIRT-1", price="49", currency="EUR", availability="InStock")
    return Facts(
        title=f"Linen shirt {number} | Shop", words=900, offers=[offer]
    ).SerializeToString()


def _variants(urls: int, variants: int) -> Iterator[tuple[int, bytes, bytes]]:
    for variant in range(variants):
        stored = StoredDetails(devices={"desktop": details_of(urls, described=variant % 10 > 2)})
        head, _, tail = stored.SerializeToString().partition(_NUMBER.encode())
        yield variant, head, tail


@contextmanager
def loading(db: Connection, settings: Settings) -> Iterator[None]:
    if settings.store.url:
        db.run("SET synchronous_commit = off")
        db.run("SET idle_in_transaction_session_timeout = 0")
        db.run("SET session_replication_role = replica")  # no foreign key checks
    else:
        for pragma in ("cache_size = -2000000", "synchronous = OFF", "temp_store = MEMORY"):
            db.run(f"PRAGMA {pragma}")
    with db.transaction(writes=True):
        yield
