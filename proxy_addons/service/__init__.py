"""The service listener: the protocols of Prerender and Rendertron, on the proxy's exchanges.

listener     the HTTP server, and the parts below put together
calls        which call a request is, and who may make it. Start here.
orders       what each protocol's request asks for, as one plain value
pages        takes an order for a page through its exchange, asking the origin if need be
management   Prerender.io's management calls, made to the control plane
replies      answers and rejections, in the form that each protocol's clients expect
"""
