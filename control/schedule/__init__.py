"""One row per URL, the order they are claimed in, and the renderers that take them.

Rules, as pure functions:
    target      the row, its state and its lane
    filing      how a row is admitted, gated and filed due
    cadence     when it is next due
    priority    which due row goes first
    shares      how much of the fleet goes to renders that somebody is waiting for
Transactions:
    targets     reading and writing rows
    claims      granting jobs
    leases      renewing and returning them
    actions     revalidate, purge, mark changed, pause
    bulk_purges the patterns that void remembered 404s
    visits      what crawlers' requests do to rows
    rerouting   what new settings do to rows
Running parts:
    waiters     calls that wait for a job to end
    dispatcher  pushes jobs to the fleet and takes results back
    fleet       the connected renderers
    demand      crawlers and operators who want a render now
    discovery   whether an unknown URL may join
"""
