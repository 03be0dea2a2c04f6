"""A small client-rendered shop. The demo, the tests and the benchmarks all use it.

catalogue   the products, derived from their numbers, so that a million cost nothing
shop        the HTTP server: an empty shell, a JSON API, robots.txt and sitemaps
static/     the script and styles that turn the shell into pages
command     `prerender demo`: the shop, with the whole system in front of it
"""
