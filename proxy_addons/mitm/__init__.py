"""Every use of mitmproxy that goes past its public interface. Its version is pinned for this.

In a worker and in a stock mitmdump:
master   the smallest mitmproxy that serves, our classes in place of its own, operators' scripts
stream   lets a hook answer at any stage: before a body, at the origin's head, or on an error
http1    trailers, early hints, HTTP/1.0, and errors that give nothing away
http2    the same errors, and a bound on stream resets

In a worker only:
driver   runs a client's layers on our sockets
front    the first layer, which finds each request's head and offers it to the express lane
pooled   mitmproxy's HTTP layer, on the worker's pool of origin connections
"""
