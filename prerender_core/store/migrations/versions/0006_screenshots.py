"""Screenshots that a control plane with no renderer passes to another. SQLite has no other."""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import ID, TIME, optional, required

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.create_table(
            "screenshots",
            required("id", ID, primary_key=True),
            required("shot", sa.LargeBinary),
            required("until", TIME),
            required("taken", sa.Boolean, server_default=sa.false()),
            optional("picture", sa.LargeBinary),
        )
