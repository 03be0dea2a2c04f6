"""Sockets, with their deadlines and back-pressure. Both paths through the proxy stand on these.

listener      accepts, counts, times and drains client connections
client        one client's socket
origins       the worker's pool of connections to origins
origin_call   one request's use of a pooled connection
outbox        makes the writes of one turn of the loop together
certificate   the operator's certificate, reloaded when it changes
wire          HTTP/1.1 heads and chunks as bytes
"""
