"""Our mitmproxy addons, in chain.py. They run in this order.

ExpressLane   installs the layer that serves plain requests ahead of all the others
Gate          refuses what must not pass, and readies the request for the origin
OriginAnswer  shows the exchange what the origin did. The operator's addons run after it.
Cache         answers from the store and the negative cache
Streaming     keeps bodies and tunnels out of memory
RequestLog    ends each exchange with its log line
"""
