"""The policy as mitmproxy addons. Each takes a request's exchange through one of its steps.

In the order in which they run:
gate           refuses what must not pass, picks the origin and writes the forwarding headers
origin_answer  shows the policy what the origin did, and swaps in our answer if it has one
               (the operator's addons run here)
cache          answers from the store and the negative cache
streaming      keeps bodies and tunnels out of memory
request_log    ends each exchange with its log line
express_lane   installs the layer that serves plain requests ahead of all these

chain          puts them in that order
flows          between mitmproxy's flows and the policy's plain values
"""
