"""Which invalidations are the canary's, and so suspect only that pages' data has changed."""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import required

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("invalidations", required("by_canary", sa.Boolean, server_default=sa.false()))
