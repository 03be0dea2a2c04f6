"""A counter that orders renders and invalidations, whatever the clock does."""

from alembic import op

from prerender_core.store.migrations.columns import TIME, required

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("dispatch", required("last_stamp", TIME, server_default="0"))
    op.execute("""
        UPDATE dispatch SET last_stamp = (SELECT coalesce(max(at), 0) FROM (
            SELECT max(verified_at) AS at FROM pages
            UNION ALL SELECT max(verified_at) FROM verdicts
            UNION ALL SELECT max(at) FROM invalidations
        ) AS stamps)
    """)
