"""What operators look at and leave behind: nodes, traffic, history, overrides and changes."""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import ID, NAME, TIME, owner, required

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "nodes",
        required("name", NAME, primary_key=True),
        required("seen_at", TIME),
        required("report", sa.LargeBinary),
    )
    op.create_table(
        "series",
        required("step", sa.Integer, primary_key=True),
        required("at", sa.BigInteger, primary_key=True),
        required("name", NAME, primary_key=True),
        required("label", NAME, primary_key=True),
        required("value", sa.Double),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "histories", owner("target_id", "targets", primary_key=True), required("lines", sa.Text)
    )
    op.create_table(
        "overrides",
        required("key", NAME, primary_key=True),
        required("value", sa.Text),
        required("set_by", sa.Text),
        required("set_at", TIME),
    )
    op.create_table(
        "admin_calls",
        required("id", ID, primary_key=True),
        required("at", TIME),
        required("holder", sa.Text),
        required("client", sa.Text),
        required("method", sa.Text),
        required("request", sa.Text),
        required("outcome", sa.Text),
    )
