"""What operators are shown. Nothing here writes to the store.

status         every URL by state, and the queue
explanation    one URL: its state, its pages, its history, and what a crawler would get
differences    how a page differs from its previous snapshot
search         finding URLs and pages
invalidations  how many URLs a scope keeps from being served
rollbacks      what a rollback would put back
probe          the probe's status, and what it watches for one URL
patches        what can be patched on one URL
traffic        requests over time, and the negative cache
site           the site report
crawlers       what each crawler has fetched
exports        whole lists as CSV, and the indexable pages as a sitemap
settings       every setting, with where its value came from
health/        the health checks, and the gauges that follow them
"""
