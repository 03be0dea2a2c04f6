"""How long the schema of a large 0.1.0 store takes to upgrade, and how long that blocks proxies.

    python -m benchmarks.upgrade [--urls N]

The store is in PostgreSQL. Each URL has two pages, and a baseline of 3 KB that does not compress.
"""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg

from prerender_core.settings.loading import check_settings
from prerender_core.store.migrations import upgrade_store
from tests.kit.services import PostgresServer

DUMP = Path(__file__).parents[1] / "tests/control/releases/0.1.0.postgresql.sql"
BASELINE_BYTES = 3000
COLUMNS = """
    SELECT column_name FROM information_schema.columns
    WHERE table_name = %s AND is_generated = 'NEVER' ORDER BY ordinal_position
"""
READ = "SELECT FROM targets t JOIN pages p ON p.target_id = t.id WHERE t.id = 1"


def copy_first_url(db: psycopg.Connection, table: str, urls: int, **changed: str) -> None:
    names = [name for (name,) in db.execute(COLUMNS, [table])]
    key = "id" if table == "targets" else "target_id"
    values = ", ".join((changed | {key: "n + 100"}).get(name, name) for name in names)
    series = f"generate_series(1, {urls}) n"
    db.execute(f"INSERT INTO {table} SELECT {values} FROM {table}, {series} WHERE {key} = 1")


def fill(url: str, urls: int) -> None:
    with psycopg.connect(url) as db:
        db.execute(DUMP.read_text())
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("SET session_replication_role = replica")  # no triggers or foreign key checks
        copy_first_url(db, "targets", urls, key="key || '-' || n")
        copy_first_url(db, "pages", urls)
        copy_first_url(db, "baselines", urls, data=f"'\\x{os.urandom(BASELINE_BYTES).hex()}'")
        db.execute("VACUUM ANALYZE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--urls", type=int, default=200_000)
    urls = parser.parse_args().urls
    with PostgresServer(durable=True) as server, ThreadPoolExecutor() as pool:
        fill(url := server.new_database(), urls)
        waits, began = [], time.perf_counter()
        upgrade = pool.submit(upgrade_store, check_settings({"store": {"url": url}}))
        with psycopg.connect(url, autocommit=True) as proxy:
            while not upgrade.done():
                asked = time.perf_counter()
                proxy.execute(READ)
                waits.append(time.perf_counter() - asked)
                time.sleep(0.01)
        upgrade.result()
        took = time.perf_counter() - began
    print(f"{urls:,} URLs: upgraded in {took:.1f} s; a read waited for {max(waits):.2f} s at most")


if __name__ == "__main__":
    main()
