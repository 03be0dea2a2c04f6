"""The URLs that each probe pass found changed, or could not check."""

from alembic import op

from prerender_core.store.migrations.columns import ID, NAME, index, required

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    # Without foreign keys: a row outlives its URL, and a pass's rows go a batch at a time.
    op.create_table(
        "pass_urls",
        required("id", ID, primary_key=True),
        required("pass_id", ID),
        required("outcome", NAME),
        # Why the pass counted the URL as unknown, or empty if it did not.
        required("cause", NAME),
        required("key", NAME),
        required("reason", NAME),
    )
    index("pass_urls", "pass", "pass_id", "id", "outcome", "cause")
