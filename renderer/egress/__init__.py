"""The browser's only way out: a proxy on loopback that sees every request in the clear.

Playwright's routes miss redirects and WebSockets and turn the cache off, and its extra headers
reach third parties. So addresses are checked, and secrets added, here, by prerender_core.egress.

gateway       one tab's listener: unwraps CONNECT and TLS
relay         passes one request on, and its answer back
scripts       the checksums of the scripts that a tab has been given
blocking      which requests are not worth sending
headers       what is passed on each way, and what the browser may cache
certificate   the key that the browser is told to trust
"""
