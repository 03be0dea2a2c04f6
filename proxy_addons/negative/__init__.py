"""Remembered 404s: ask the origin about a dead URL once, for a node or for the whole cluster.

cache        what the proxy calls: look up, learn from the origin, note a sight of a URL alive
exchange     the plain values that pass between the two
admission    which answers may be kept, as pure rules
expiry       how long one is good for, as pure rules
bodies       from the origin's encoding to ours
keeper       one store as requests may use it, made of the next four
breaker      stops asking a store that is slow or dead, and finds out when it is back
patience     a timeout that does not blame the store for this process being busy
sightings    the drops that sights of live URLs cause, batched
store        the contract of a store, and the lease that makes late news lose
node_store   a SQLite file shared by one node's workers; node_sql has its statements
redis_store  one copy for the cluster; redis_client talks to it
rechecks     asks the origin in the background about an ageing entry
tasks        background work with an owner
"""
