"""What only many machines need, so SQLite gets none of it."""

import sqlalchemy as sa
from alembic import op

from prerender_core.store.migrations.columns import NAME, TIME, index, required

revision = "0005"
down_revision = "0004"

# Triggers rather than calls, so that no write, present or future, can forget to tell the proxies.
_CHANGE_LOG = """
    CREATE TABLE page_changes (
        target_id bigint NOT NULL,
        xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
        at timestamptz NOT NULL DEFAULT clock_timestamp()
    );
    CREATE INDEX page_changes_xid ON page_changes (xid);

    CREATE FUNCTION note_page_change() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO page_changes VALUES (OLD.target_id); RETURN NULL; END';
    CREATE TRIGGER changed AFTER UPDATE OR DELETE ON pages
        FOR EACH ROW EXECUTE FUNCTION note_page_change();

    CREATE FUNCTION note_target_change() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO page_changes VALUES (OLD.id); RETURN NULL; END';
    CREATE TRIGGER changed AFTER UPDATE OF generation, standing, listed, strikes, purged_at
        ON targets FOR EACH ROW EXECUTE FUNCTION note_target_change();
"""
# What control.db.lanes adds up. A slot is ten minutes of due time.
_PART = (
    "{row}.lane, CAST(floor({row}.due_at) AS bigint) / 600, {n},"
    " {n} * CAST({row}.unserved_since IS NOT NULL AS integer),"
    " {n} * CAST({row}.changed_at IS NOT NULL AS integer)"
)
_TALLIES = f"""
    CREATE TABLE tallies (
        lane text COLLATE "C" NOT NULL,
        slot bigint NOT NULL,
        urls integer NOT NULL,
        unserved integer NOT NULL,
        changed integer NOT NULL
    );

    CREATE FUNCTION tally_added() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO tallies SELECT lane, slot, sum(urls), sum(unserved), sum(changed)
        FROM (SELECT {_PART.format(row="added", n=1)} FROM added)
            AS parts (lane, slot, urls, unserved, changed)
        GROUP BY lane, slot;
        RETURN NULL;
    END $$;
    CREATE TRIGGER tally_added AFTER INSERT ON targets REFERENCING NEW TABLE AS added
        FOR EACH STATEMENT EXECUTE FUNCTION tally_added();

    CREATE FUNCTION tally_moved() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF TG_OP = 'DELETE' THEN
            INSERT INTO tallies VALUES ({_PART.format(row="OLD", n=-1)});
        ELSIF ({_PART.format(row="OLD", n=1)}) != ({_PART.format(row="NEW", n=1)}) THEN
            INSERT INTO tallies
            VALUES ({_PART.format(row="OLD", n=-1)}), ({_PART.format(row="NEW", n=1)});
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER tally_moved AFTER DELETE OR UPDATE OF lane, due_at, unserved_since, changed_at
        ON targets FOR EACH ROW EXECUTE FUNCTION tally_moved();
"""
# The schedule is a queue: by default a fifth of it would be dead rows before each vacuum.
_TUNING = """
    ALTER TABLE targets SET (autovacuum_vacuum_scale_factor = 0.02);
    ALTER TABLE bodies ALTER gzip SET STORAGE EXTERNAL;
"""


def upgrade() -> None:
    if op.get_bind().dialect.name != "postgresql":
        return
    op.create_table(
        "replicas",
        required("name", NAME, primary_key=True),
        required("until", TIME),
        required("report", sa.LargeBinary),
    )
    op.create_table(
        "job_leases",
        required("job", NAME, primary_key=True),
        sa.Column("fence", sa.BigInteger, sa.Identity(), nullable=False, unique=True),
        required("until", TIME),
    )
    # One row while `prerender migrate` fills this database, and after it.
    op.create_table("moves", required("source", sa.Text), required("finished", sa.Boolean))
    # One control plane may drop an unused body just as another starts to use it. With these, one
    # of the two fails and runs again.
    for table in ("pages", "previous_pages"):
        markdown = sa.Computed("nullif(markdown_digest, '')", persisted=True)
        op.add_column(table, sa.Column("markdown_body", NAME, markdown))
        index(table, "markdown_body", "markdown_body", where="markdown_body IS NOT NULL")
        for column in ("digest", "markdown_body"):
            op.create_foreign_key(f"{table}_{column}_key", table, "bodies", [column], ["digest"])
    op.execute(_CHANGE_LOG)
    op.execute(_TALLIES)
    op.execute(_TUNING)
