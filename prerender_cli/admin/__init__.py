"""One command for each call of `prerender.v1.Admin`. Copy `actions.pause` to add one.

command     `@admin_command`, which adds the shared flags, connects, and reports errors
overview    the commands that describe the whole system
urls        the commands that look up URLs
actions     the commands that change what is served or rendered
site        the commands for the site report, crawlers' fetches and crawls
exports     saving CSV and sitemaps
compare     the command that sets our answers beside the old service's
alerts, probe, settings, sitemaps
            the command groups of those names
"""
