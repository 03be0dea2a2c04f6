"""Where remembered 404s are stored. Proxies write them, and `explain` reads them too.

store        the contract of a store, and the lease that keeps a late 404 from being stored
locating     opens the store that the settings name, or only reads an entry from it
expiry       how long an entry may be used
node_store   a SQLite file that one node's workers share; node_sql has its statements
redis_store  one copy for the cluster; redis_client connects to it
"""
