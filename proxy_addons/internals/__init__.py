"""Every use of mitmproxy that goes past its public interface. Its version is pinned for this.

In a worker and in a stock mitmdump:
patches       puts the three classes below in place of mitmproxy's
stream        lets a hook answer at any stage: before a body, at the origin's head, on an error
http1         trailers, early hints, HTTP/1.0, and errors that give nothing away
http2         the same errors, and a bound on streams

In a worker only:
master        the smallest mitmproxy that serves, and the loading of operators' scripts
driver        runs a client's layers on our sockets
front         the first layer: it frames requests, and offers each to the express lane
pooled        mitmproxy's HTTP layer, on the worker's pool of origin connections
"""
