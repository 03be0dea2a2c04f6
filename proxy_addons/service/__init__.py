"""The service listener: the protocols of Prerender and Rendertron, in front of the proxy's policy.

listener     the parts below, put together
http_server  connections and their limits
calls        which call a request is, and who may make it. Start here.
orders       what each protocol's request asks for, as one plain value
escaping     the URL that a sender meant, however it escaped it
access       tokens
pages        an order for a page, taken through the policy's exchange
origin       the requests to the origin that this needs, and loops among them
management   Prerender.io's management calls
control      calls to the control plane
replies      answers, dressed as each protocol's clients expect
ascii_html   HTML that survives a client that mangles UTF-8
rejection    how a request is turned down
"""
