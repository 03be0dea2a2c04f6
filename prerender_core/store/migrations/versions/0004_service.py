"""Each page's Markdown, URLs to announce through IndexNow, and purges by pattern."""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import ID, NAME, TIME, index, required

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    # The Markdown is a row of `bodies`, like the HTML.
    for table in ("pages", "previous_pages"):
        op.add_column(table, required("markdown_digest", NAME, server_default=""))
        op.add_column(table, required("markdown_size", sa.Integer, server_default="0"))
        index(table, "markdown_digest", "markdown_digest")
    op.create_table(
        "announcements",
        required("site", NAME, primary_key=True),
        required("key", NAME, primary_key=True),
        required("changes", sa.Integer),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "announcers",
        required("site", NAME, primary_key=True),
        required("next_at", TIME),
        required("failures", sa.Integer),
    )
    op.create_table(
        "clearings",
        required("id", ID, primary_key=True),
        required("pattern", sa.Text),
        required("after_id", ID),
    )
    op.create_table(
        "bulk_purges", required("pattern", sa.Text, primary_key=True), required("at", TIME)
    )
