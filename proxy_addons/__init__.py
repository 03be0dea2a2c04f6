"""The proxy: mitmproxy in reverse mode, our addons, and an express lane past its HTTP layer.

What a crawler gets is decided in prerender_core/serving.py. Each line imports only those below it.

worker     one proxy process, put together; mitmdump is the same addons as a stock script
addons/    the mitmproxy addons
mitm/      every use of mitmproxy that goes past its public interface
server/    our own sockets: the listener, the express lane, the origin pool and HTTP framing
service/   the protocols of Prerender and Rendertron
policy/    one request's steps: gather the facts, ask the serving rule, build the answer
negative/  remembered 404s
edge/      visit reports to the control plane, and waits for renders
"""
