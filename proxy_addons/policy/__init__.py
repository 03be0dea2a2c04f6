"""One request's steps: gather the facts, ask prerender_core.serving, and build the answer.

Nothing here knows of sockets or of mitmproxy.

router         judges each request's head, and begins the right kind of exchange. Start here.
exchange       one request from its arrival to its log line, as steps that a transport takes
page_exchange  those steps for a crawler and a page: the caches, the wait for a render, fallbacks
old_service    those steps while the service that a site is moving from answers some crawlers
messages       the plain request and answer that transports hand over and take back
forwarding     the headers that change between the client and the origin
answers        our own answers: snapshots, remembered 404s and errors
verification   whether a crawler is who it says
access_log     each request's log line and metrics
decision       the serving rule under its names of release 0.1.0
"""
