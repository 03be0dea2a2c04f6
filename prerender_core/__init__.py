"""What the three roles share.

settings/       the schema, where settings are loaded, and the holder of those in force
urls            the one spelling of a URL
sites           which site and route a URL belongs to, and its key
private_links   whether a URL carries a credential
crawlers/       who is asking
freshness       what a stored page is worth at a given moment
serving         the serving rule: what a crawler gets for a URL
store/          connections, migrations and the page reader
negative/       the stores of remembered 404s
markup          HTML, and the offers in its JSON-LD
link_lists      a page's links, as they are sent and stored
facts           title, canonical, robots, offers and the like, read from HTML
links           where a link or a redirect leads
text_files      the text of a file, in whichever encoding it was saved
url_lists       a list of URLs, as people save one
origin_client   requests of our own to a site
folder_origin   a folder of built files, served as an origin
old_service     requests to the rendering service that a site is moving from
egress          which addresses a render or a check may reach
inputs/         a page's inputs as fields and checksums, read alike by renders and checks
patching/       writes changed prices and availability into a snapshot
likeness        whether a URL's devices got the same page
redaction       URLs and messages without their keys and tokens
telemetry/      metrics, heartbeats, liveness and readiness
documents       an answer of the admin API as JSON
rpc, tokens     reaching the control plane
failover        reaching one of several
listening       binding a port
wording         figures as people read them
loop_lag        how long a process's event loop is being held
clock, logs, errors
"""
