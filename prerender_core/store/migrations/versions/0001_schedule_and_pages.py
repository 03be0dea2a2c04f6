"""The schedule, its pages, and the sitemaps that feed it.

The meaning and the default of each column of `targets` are on control.model.target.Target.
"""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import ID, NAME, TIME, index, optional, owner, required

revision = "0001"
down_revision = None


def upgrade() -> None:
    _schedule()
    _pages()
    _sitemaps()
    _ledger()


def _schedule() -> None:
    op.create_table(
        "targets",
        required("id", ID, primary_key=True),
        required("key", NAME, unique=True),
        required("route", NAME),
        required("lane", NAME),
        required("standing", NAME, server_default="active"),
        required("listed", sa.Boolean, server_default=sa.false()),
        required("cadence", sa.Double),
        required("due_at", TIME),
        required("first_seen_at", TIME),
        optional("last_visit_at", TIME),
        optional("lastmod", TIME),
        optional("changefreq", sa.Double),
        optional("gate_at", TIME),
        required("generation", sa.Integer, server_default="0"),
        optional("changed_at", TIME),
        optional("purged_at", TIME),
        optional("wanted_until", TIME),
        required("wanted_unlisted", sa.Boolean, server_default=sa.false()),
        optional("lease_token", sa.BigInteger),
        optional("lease_until", TIME),
        required("refiled", sa.Boolean, server_default=sa.false()),
        required("strikes", sa.Integer, server_default="0"),
        required("lost_leases", sa.Integer, server_default="0"),
        required("rechecks", sa.Integer, server_default="0"),
        required("cause", sa.Text, server_default=""),
        required("outcome", sa.Text, server_default=""),
        required("reason", sa.Text, server_default=""),
        required("suspicion", sa.Text, server_default=""),
        optional("rendered_at", TIME),
        optional("fresh_until", TIME),
        optional("verified_at", TIME),
        optional("unserved_since", TIME),
    )
    index("targets", "claim", "lane", "due_at", "id")
    for column in ("changed_at", "gate_at", "wanted_until", "unserved_since"):
        index("targets", column, column, where=f"{column} IS NOT NULL")
    index("targets", "served", "fresh_until", "verified_at", "route", where="fresh_until > 0")
    doomed = "rendered_at IS NULL AND NOT listed AND standing = 'active'"
    index("targets", "unlisted_unrendered", "last_visit_at", "first_seen_at", where=doomed)
    index("targets", "killers", "lost_leases", where="lost_leases > 2")

    op.create_table(
        "one_offs",
        required("id", ID, primary_key=True),
        owner("target_id", "targets"),
        required("device", NAME),
        optional("lease_token", sa.BigInteger),
        optional("lease_until", TIME),
    )
    # One row, which every claim locks: that is what makes the rate and the tokens fleet-wide.
    op.create_table(
        "dispatch",
        required("paused", sa.Boolean),
        required("next_grant_at", TIME),
        required("last_token", sa.BigInteger),
    )
    op.execute("INSERT INTO dispatch VALUES (FALSE, 0, 0)")
    op.create_table(
        "holds",
        required("route", NAME, primary_key=True),
        required("since", TIME),
        required("reason", sa.Text),
        required("good_trials", sa.Integer),
        required("next_trial_at", TIME),
        # The last URL tried, so that trials go round the route.
        required("tried_due_at", TIME, server_default="0"),
        required("tried_id", ID, server_default="0"),
    )


def _pages() -> None:
    op.create_table(
        "bodies", required("digest", NAME, primary_key=True), required("gzip", sa.LargeBinary)
    )
    for table in ("pages", "previous_pages"):
        op.create_table(
            table,
            owner("target_id", "targets", primary_key=True),
            required("device", NAME, primary_key=True),
            required("digest", NAME),
            required("size", sa.Integer),
            required("headers", sa.Text),
            required("modified_at", TIME),
            required("rendered_at", TIME),
            required("fresh_until", TIME),
            required("generation", sa.Integer),
            required("verified_at", TIME),
            required("facts", sa.LargeBinary),
        )
        index(table, "digest", "digest")
    op.create_table(
        "verdicts",
        owner("target_id", "targets", primary_key=True),
        required("device", NAME, primary_key=True),
        required("status", sa.Integer),
        required("headers", sa.Text),
        required("generation", sa.Integer),
        required("verified_at", TIME),
    )
    # The scope is a route's name, or 'all'.
    op.create_table(
        "invalidations",
        required("scope", NAME, primary_key=True),
        required("at", TIME),
        required("reason", sa.Text),
    )


def _sitemaps() -> None:
    op.create_table(
        "sitemaps",
        required("id", ID, primary_key=True),
        required("url", NAME, unique=True),
        required("from_settings", sa.Boolean),
        required("walk", sa.Integer),
        required("next_refresh_at", TIME),
        optional("refreshed_at", TIME),
        optional("last_walk", sa.LargeBinary),
        # While a walk is unfinished, its counts as of the last file that it was done with.
        optional("unfinished_walk", sa.LargeBinary),
        # How many URLs it listed when its departures were last accepted.
        required("accepted_size", sa.Integer, server_default="0"),
        required("admitted_at", TIME, server_default="0"),
    )
    op.create_table(
        "sitemap_files",
        required("id", ID, primary_key=True),
        owner("sitemap_id", "sitemaps"),
        required("url", NAME),
        required("etag", sa.Text),
        required("last_modified", sa.Text),
        required("children", sa.Text),
        required("entries", sa.Integer),
        # A listing from a walk before this one is no longer in the file.
        required("complete_walk", sa.Integer),
        # The cursor: an unfinished walk need not come back to this file.
        required("done", sa.Boolean, server_default=sa.false()),
        required("is_feed", sa.Boolean, server_default=sa.false()),
        sa.UniqueConstraint("sitemap_id", "url"),
    )
    op.create_table(
        "listings",
        owner("target_id", "targets", primary_key=True),
        owner("file_id", "sitemap_files", primary_key=True),
        required("walk", sa.Integer),
        sqlite_with_rowid=False,
    )
    index("listings", "file", "file_id", "walk")


def _ledger() -> None:
    op.create_table(
        "retired",
        required("key", NAME, primary_key=True),
        required("reason", NAME),
        required("at", TIME),
        required("route", NAME),
        optional("lastmod", TIME),
    )
    index("retired", "reason", "reason")
    op.create_table(
        "counters", required("name", NAME, primary_key=True), required("value", sa.BigInteger)
    )
    # Small facts that outlive a restart, such as the routes that the rows were last sorted by.
    op.create_table("notes", required("name", NAME, primary_key=True), required("value", sa.Text))
