"""The proxy: mitmproxy in reverse mode, our addons, and an express lane past its HTTP layer.

policy/      what to do with a request, on any transport. Start at policy/decision.py.
addons/      that policy as mitmproxy addons, one job each
lane/        that policy for a plain GET or HEAD, without mitmproxy's HTTP layer
network/     the listener, client sockets and the pool of origin connections
internals/   every use of mitmproxy that goes past its public interface
edge/        visit reports and waits for renders
negative/    remembered 404s
service/     the same policy behind the protocols of Prerender and Rendertron
worker       one proxy process, put together
mitmdump     the same addons as a script for a stock `mitmdump -s`
"""
