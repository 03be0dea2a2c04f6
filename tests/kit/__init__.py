"""Real parts on loopback, with just enough scripting that a scenario is ten lines.

clock      time that moves when told
origin     a site that answers as scripted and remembers what it was asked
services   throwaway PostgreSQL and Redis servers
redis_topologies   a Redis Cluster, and a sentinel
control    a real control plane, with its admin and edge stubs
renderer   a scripted renderer on the real stream
sitemaps   sitemaps for that origin to serve
storefront a shop whose data changes, for the probe
live_shop  a shop whose templates a test writes, behind every role and a real browser
proxy      a real proxy worker, and a client that shows what was on the wire
service    that worker's service listener
browser    a real browser in front of the origin; `processes` finds what it started
console    an operator at the console, in Chromium
nodes      heartbeats without their processes
damage     samples with a few bytes changed, for a parser to survive
npm        packages from a lock file
cluster    every role as a process; `chaos` kills and freezes them
system     the real `prerender` command, as processes
waiting    waiting on a condition
"""
