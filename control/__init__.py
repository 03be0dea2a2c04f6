"""The control plane: the store's only writer.

plane       builds the parts below and runs them
schedule/   one row per URL, the order they are claimed in, and the renderers that take them
results/    what a render's result does to a URL and its pages
sitemaps/   where most URLs come from
probe/      cheap requests that tell whether a page's data has moved
invalidation/  a reversible suspicion of a whole route
ledger/     what is known, what is owed, and what has been retired
indexnow/   announcements of changed pages to search engines
service/    what the service listener asks for: recaching, clearing and screenshots
telemetry/  heartbeats and traffic, as the processes report them
health/     the checks, the gauges and the health line
overrides/  settings changed while running
cluster/    several control planes on one PostgreSQL
console/    the admin API in a browser
rpc/        the gRPC server and its thin servicers
store       transactions, off the event loop
batching, pacing
"""
