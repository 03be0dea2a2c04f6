"""What to do with a request, whichever way it arrived. Nothing here knows of sockets or mitmproxy.

decision       the whole serving policy, as two pure functions. Start here.
policy         a worker's store, caches and control plane; it begins an exchange for each request
exchange       one request, from its arrival to its log line: the steps that a transport takes
page_exchange  those steps for a crawler and a page: caches, the wait for a render, fallbacks
hits           a shortcut past those steps, for a page that can be sent at once
shadow         the same, deciding and logging while the origin answers
key_file       IndexNow's proof that a site is ours
negotiation    whether a request asks for Markdown
messages       the plain request and answer that transports hand over and take back
admission      requests that must never reach the origin or a cache key
forwarding     the headers that change between the client and the origin
answers        our own answers: snapshots, remembered 404s and errors
verification   whether a crawler is who it says
access_log     one line for each request
figures        the same, as metrics
"""
