"""Previous snapshots that are kept as their difference from the snapshot that replaced them."""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import NAME, index, optional

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    # Once a row has these, `digest` and `markdown_digest` name the bodies that its deltas apply to.
    for column in ("own_digest", "own_markdown_digest"):
        op.add_column("previous_pages", optional(column, NAME))
    # Null until it has been tried, and empty if it saved too little.
    for column in ("delta", "markdown_delta"):
        op.add_column("previous_pages", optional(column, sa.LargeBinary))
    index("previous_pages", "whole", "target_id", where="delta IS NULL AND size > 50000")
