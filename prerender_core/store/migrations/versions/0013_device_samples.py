"""What renders on every device have shown about each template."""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import NAME, TIME, index, required

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "device_samples",
        required("template", NAME, primary_key=True),
        required("changed_at", TIME),
        # Its devices have differed, and some of its copies may not have been dealt with yet.
        required("recalling", sa.Boolean),
        required("data", sa.LargeBinary),
    )
    index("device_samples", "recalling", "template", where="recalling")
