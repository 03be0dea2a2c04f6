"""Rows as values, and every rule about them as a pure function. Nothing here does any I/O.

target        a URL's row, its state, and the lane that orders it in the queue
cadence       when a row is next due, and when it is retired
transitions   what operators, the probe and renderers do to a row
admission     what sitemaps, crawlers' visits and new settings do to a row
findings      what one device's render saw
failed_requests  whether a page that looks complete can do without the requests that failed
decision      the one outcome that a result has for its URL
settling      the row after that outcome
page          a stored page, and what a render or a rollback puts in its place
patches       what is proved about patching a template, and whether that covers a change
route_health  when a route's renders have gone so bad that it is held
outages       when bad news about a page is really an outage of its site
coverage      how far checks can vouch for a page, and why some cannot
sharing       when one device's render may be served to the others
deploys       what new code can turn out to do to a template's pages
duplicates    renders that show what another URL's did
jobs          the work granted to renderers, and how their slots are shared
traffic       the series that heartbeats feed, and the nodes that send them
site_url      a URL with everything that its renders recorded
site_faults   the rules of the site report; `fault_kinds` names and explains what they find
crawler_coverage  what one crawler has seen of a page
crawling      which links a crawl follows
timestamps    moments, as the admin API carries them
"""
