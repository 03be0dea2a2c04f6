"""Templates, each URL's coverage, and when each URL was last checked."""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import NAME, TIME, index, owner, required

revision = "0010"
down_revision = "0009"

_PROXIES_HEAR_OF_CHECKS = """
    DROP TRIGGER changed ON targets;
    CREATE TRIGGER changed
        AFTER UPDATE OF generation, standing, listed, strikes, purged_at, checked_at
        ON targets FOR EACH ROW EXECUTE FUNCTION note_target_change();
"""


def upgrade() -> None:
    _move_checked_at()
    _rebuild_baselines()
    _rebuild_canary_readings()
    op.drop_table("bundles")
    op.create_table(
        "templates",
        required("id", NAME, primary_key=True),
        required("untried", sa.Boolean),
        required("deploy_open", sa.Boolean),
        required("deploy_noticed_at", TIME),
        # About when a check last found one of its pages changed.
        required("changed_at", TIME, server_default="0"),
        required("data", sa.LargeBinary),
    )
    # The pages that wait to be checked by a render. The highest rank goes first.
    op.create_table(
        "render_checks", owner("target_id", "targets", primary_key=True), required("rank", TIME)
    )
    index("render_checks", "rank", "rank")
    # These lock `targets` against proxies until the step commits, so they follow the slow part.
    op.drop_table("old_baselines")
    if op.get_bind().dialect.name == "postgresql":
        op.execute(_PROXIES_HEAR_OF_CHECKS)


def _move_checked_at() -> None:
    op.execute(
        "UPDATE targets SET checked_at = b.probed_at FROM baselines b"
        " WHERE b.target_id = targets.id AND b.probed_at IS NOT NULL"
    )
    index("targets", "checked_at", "checked_at", where="checked_at IS NOT NULL")


def _rebuild_baselines() -> None:
    """Put the new columns before `data`, since SQLite reads a row up to the column it wants."""
    op.rename_table("baselines", "old_baselines")
    op.create_table(
        "baselines",
        owner("target_id", "targets", primary_key=True),
        required("revision", sa.Integer),
        required("rule", NAME),
        required("acted_in", sa.BigInteger),
        required("template", NAME),
        # Why the URL is not fully covered, or empty if it is.
        required("cause", NAME),
        required("has_offers", sa.Boolean),
        required("data", sa.LargeBinary),
    )
    op.execute("""
        INSERT INTO baselines SELECT target_id, revision, rule, acted_in, '',
            CASE WHEN probed_at IS NULL THEN 'not_watched' ELSE 'old_baseline' END, FALSE, data
        FROM old_baselines
    """)
    index("baselines", "template", "template", "cause", "rule")
    index("baselines", "cause", "cause", where="cause != ''")


def _rebuild_canary_readings() -> None:
    op.rename_table("canary_readings", "old_canary_readings")
    op.create_table(
        "canary_readings",
        required("route", NAME, primary_key=True),
        required("rule", NAME, primary_key=True),
        required("template", NAME, primary_key=True),
        required("reading", sa.LargeBinary),
    )
    op.execute(
        "INSERT INTO canary_readings SELECT route, rule, '', reading FROM old_canary_readings"
    )
    op.drop_table("old_canary_readings")
