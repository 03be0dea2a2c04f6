"""The express lane: a well-formed HTTP/1.1 GET or HEAD with no body, without mitmproxy's flows.

It takes the policy's exchange through the same steps as the addons do. Whatever it is unsure of,
it leaves for them. internals/front.py is the mitmproxy layer that feeds it.

parsing   heads and bodies, through httptools
express   takes a request, and answers it from a cache or starts a relay
relay     carries the origin's response to the client
"""
