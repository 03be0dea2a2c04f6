"""Takes pages out of service, or ends their freshness, for operators, the site and the probe.

actions  revalidates URLs, or marks them changed
purging  deletes pages, by URL, prefix or pattern

Invalidating a whole scope is one row, in `control.db.invalidations`.
"""
