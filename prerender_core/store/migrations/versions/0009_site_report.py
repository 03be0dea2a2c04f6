"""What the site report is made from, its findings, crawlers' fetches, and crawls."""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import ID, NAME, TIME, index, optional, owner, required

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    _report()
    _fetches()
    _crawls()


def _report() -> None:
    op.create_table(
        "page_details",
        owner("target_id", "targets", primary_key=True),
        # The same as that of the pages that they describe.
        required("rendered_at", TIME),
        # A digest of what a reader sees, and when that last differed.
        required("content", NAME),
        required("changed_at", TIME),
        # A StoredDetails message. It is empty if the renderer sent none.
        required("data", sa.LargeBinary),
    )
    op.create_table(
        "site_findings",
        owner("target_id", "targets", primary_key=True),
        required("kind", NAME, primary_key=True),
        required("since", TIME),
        # A line each.
        required("causes", sa.Text),
        required("detail", sa.Text),
        required("template", NAME),
        sqlite_with_rowid=False,
    )
    index("site_findings", "kind", "kind", "since", "target_id")


def _fetches() -> None:
    op.create_table(
        "fetches",
        owner("target_id", "targets", primary_key=True),
        required("crawler", NAME, primary_key=True),
        required("at", TIME),
        required("status", sa.SmallInteger),
        required("got", NAME),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "fetch_counts",
        # Days since the epoch.
        required("day", sa.Integer, primary_key=True, autoincrement=False),
        required("crawler", NAME, primary_key=True),
        required("got", NAME, primary_key=True),
        required("junk", sa.Boolean, primary_key=True),
        required("requests", sa.BigInteger),
    )


def _crawls() -> None:
    op.create_table(
        "crawls",
        required("id", ID, primary_key=True),
        required("url", NAME, unique=True),
        # Raised each time that it starts again from its first page.
        required("walk", sa.Integer),
        # A CrawlProgress message with its limits and the counts of this walk.
        required("progress", sa.LargeBinary),
    )
    # The meaning of each column is on control.model.crawling.CrawledUrl.
    op.create_table(
        "crawled_urls",
        owner("target_id", "targets", primary_key=True),
        owner("crawl_id", "crawls", primary_key=True),
        required("walk", sa.Integer),
        required("depth", sa.Integer),
        required("is_variation", sa.Boolean),
        optional("shape", sa.BigInteger),
        required("pending", sa.Boolean),
        required("kept", sa.Boolean, server_default=sa.false()),
        sqlite_with_rowid=False,
    )
    index("crawled_urls", "walk", "crawl_id", "walk", "shape")
    index("crawled_urls", "pending", "crawl_id", "walk", "depth", "target_id", where="pending")
