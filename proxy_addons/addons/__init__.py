"""Our mitmproxy addons.

chain         takes each flow through its exchange. In the order in which they run:
                Gate          refuses what must not pass, and readies the request for the origin
                OriginAnswer  shows the exchange what the origin did
                              (the operator's addons run here)
                Cache         answers from the store and the negative cache
                Streaming     keeps bodies and tunnels out of memory
                RequestLog    ends each exchange with its log line
express_lane  installs the layer that serves plain requests ahead of all these
"""
