"""Which pages are patches, and the templates whose patches a render has contradicted."""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import NAME, TIME, index, optional, required

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    # Proxies lock `targets` and then `pages`, so the other order would deadlock with them.
    op.add_column("targets", optional("patched_at", TIME))
    index("targets", "patched_at", "patched_at", where="patched_at IS NOT NULL")
    for table in ("pages", "previous_pages"):
        op.add_column(table, required("patched_by", NAME, server_default=""))
    index("pages", "patched_by", "patched_by", where="patched_by != ''")
    op.create_table(
        "patch_mismatches",
        required("template", NAME, primary_key=True),
        required("at", TIME),
        required("key", sa.Text),
        required("difference", sa.Text),
    )
