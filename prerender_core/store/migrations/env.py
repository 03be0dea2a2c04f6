"""Alembic's entry point. The runner supplies the connection, and for SQLite the transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    transactional_ddl=True,
    transaction_per_migration=True,
)
context.run_migrations()
