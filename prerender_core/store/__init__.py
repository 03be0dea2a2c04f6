"""The store: SQLite on one machine, PostgreSQL on many, with one schema and one set of statements.

connection     plain SQL on either database
migrations/    the schema, as numbered steps
reader         the proxy's one read
body_cache     the bodies that a proxy has read lately

Only with PostgreSQL:
postgres       the connection, with its deadlines
clock          the database's time
remote_reader  the proxy's read, through hot_pages, which changes keeps true
moving         copies an embedded store in
"""
