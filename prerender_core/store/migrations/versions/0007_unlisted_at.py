"""When a URL left its last sitemap, which starts its grace period, and when it was checked."""

from alembic import op

from prerender_core.store.migrations.columns import TIME, optional

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("targets", optional("unlisted_at", TIME))
    op.add_column("targets", optional("checked_at", TIME))
