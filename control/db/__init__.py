"""Every SQL statement. Each function takes a `Transaction`, and decides nothing.

store          runs transactions off the event loop; `batching` lets many callers share one
store_file     notices that the SQLite file is corrupt, deleted or replaced
transaction    what one decision works with
targets        URLs' rows. `save` is the one place that writes a changed row.
lanes          the queue: the head of each lane, and how many rows it has
dispatch       the render rate, the pause, fencing tokens and one-off renders
deltas         previous snapshots, kept as their difference from the current ones
pages          pages, their previous snapshots, their bodies, and scripts' verdicts
patches        patched pages, and the templates whose patches a render has contradicted
positions      where a page lies in a long list
browsing       selected URLs in the order of their keys, a page at a time
history        what has happened to each URL
holds          routes that are held, and sites that are having an outage
invalidations  scopes that are under suspicion
purges         purges by pattern
sitemaps       followed sitemaps, their files, and the URLs that each lists
details        what renders record for the site report, and URLs read with all of that
site_findings  the faults that the site report has found
fetches        crawlers' requests
crawls         crawls, and the URLs that each has reached
baselines      what the probe compares with
passes         the probe's passes
pass_urls      the URLs that each pass found changed, or could not check
samples        the canary's samples and readings
templates      what experiments and deploys have shown about each template
sharing        what samples have shown about each template's devices
announcements  URLs that IndexNow has not been told of yet
telemetry      counters, series and heartbeats
clock          bounds the timers that a wrong clock has set
audit          the record of admin calls
notes          small facts, and overridden settings
cluster        what several control planes share
"""
