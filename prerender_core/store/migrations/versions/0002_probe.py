"""The change probe: baselines, passes, the canary's samples and script bundles."""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import ID, NAME, TIME, index, optional, owner, required

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "baselines",
        owner("target_id", "targets", primary_key=True),
        # Raised by each write, so that a probe commits only against the baseline it compared.
        required("revision", sa.Integer),
        required("rule", NAME),
        # The last pass that acted on the URL, or 0.
        required("acted_in", sa.BigInteger),
        # Null while there is nothing to watch.
        optional("probed_at", TIME),
        required("data", sa.LargeBinary),
    )
    index("baselines", "probed_at", "probed_at", where="probed_at IS NOT NULL")
    # Which pages make which requests. Both `request` and `path` are checksums.
    op.create_table(
        "watched_requests",
        owner("target_id", "targets", primary_key=True),
        required("request", sa.BigInteger, primary_key=True, autoincrement=False),
        required("path", sa.BigInteger),
        sqlite_with_rowid=False,
    )
    index("watched_requests", "request", "request", "path")
    op.create_table(
        "probe_passes",
        required("id", ID, primary_key=True),
        required("started_by", NAME),
        required("scope", NAME),
        required("dry_run", sa.Boolean),
        required("reseed", sa.Boolean),
        optional("started_at", TIME),
        optional("heartbeat_at", TIME),
        optional("finished_at", TIME),
        required("cancelled", sa.Boolean, server_default=sa.false()),
        # A ProbePass message with the cursor and the counts up to it.
        required("progress", sa.LargeBinary),
    )
    op.create_table(
        "canary_samples",
        owner("target_id", "targets", primary_key=True),
        required("data", sa.LargeBinary),
    )
    op.create_table(
        "canary_readings",
        required("route", NAME, primary_key=True),
        required("rule", NAME, primary_key=True),
        required("reading", sa.LargeBinary),
    )
    op.create_table(
        "bundles",
        required("route", NAME, primary_key=True),
        # The page whose document stands for the route.
        required("key", NAME),
        required("checksum", sa.BigInteger),
        optional("noticed_at", TIME),
        required("outcome", sa.Text),
        # JSON: each sampled URL's generation and content before the deploy.
        required("sample", sa.Text),
    )
