"""Our own sockets, with their deadlines and back-pressure. Nothing here imports mitmproxy.

listener     accepts, counts, times and drains client connections
express      the express lane, which serves a plain GET or HEAD from a cache or the origin
origins      the worker's pool of origin connections, and one request's use of one
parsing      reads the lane's requests and responses, through httptools
framing      writes HTTP/1.1, for the lane and for mitmproxy's layers alike
io_batch     groups the reads, the work and the writes of one turn of the event loop
certificate  the operator's certificate, reloaded when it changes
"""
