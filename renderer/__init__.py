"""The renderer: takes jobs from the control plane, and reports what a browser saw.

worker        the role: connects to the control plane, reconnects and drains
job_stream    the jobs of one stream: slots, leases, results and backing off
capacity      how many jobs to take, and when to take none
sharing       the devices of one job, which may share one page load
engine        one URL on one device, within a deadline, whatever the browser does
visit         one page, from navigation to capture
traffic       the requests of that page
calls         one such request: how much the page depends on it, and whether it is polling
settling      the rule for when it is done
verdict       the rule for what came of it
guard         which failed requests make a render unusable
declarations  the status and headers that a page declares in meta tags
headers       which headers are served with a snapshot
soft_404      a page whose subject has gone from its API
details       what the site report needs besides: links, description and faults
products      what is wrong with a page's JSON-LD and its offers
screenshots   pictures for the service listener
inputs/       the record of what a snapshot was made from
experiments/  which fields of those inputs a page shows
comparison/   a snapshot beside what a visitor sees, for `preview --compare`
patching/     the trials that prove which of those fields can be patched
markdown/     a snapshot's main content as Markdown
browser/      Chromium, its tabs, and their recycling
egress/       the proxy that is the browser's only way out
page/         the scripts that run inside each page
"""
