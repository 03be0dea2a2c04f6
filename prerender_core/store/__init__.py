"""The store: SQLite on one machine, PostgreSQL on many, with one schema and one set of statements.

connection   plain SQL on either database
migrations/  the schema, as numbered steps
reader       the proxy's one read
"""
