"""The control plane, which is the store's only writer. Each part imports only from those below it.

plane          builds the parts below and runs them
console/       the admin API in a browser, and the hook through which a site reports changes
rpc/           the gRPC server and its thin servicers
alerts/        tells a webhook when something needs a person
comparison/    compares our answers with those of the service that a site is moving from
reports/       read only: status, explain, search, traffic and health

The jobs:
    cluster        one control plane among several on PostgreSQL
    screenshots    pictures for the service listener, which wait for a renderer
    indexnow       tells search engines which pages have changed
    overrides      settings that are changed while running
    schedule/      hands due URLs to renderers, and hears what crawlers ask for
    results/       commits what a render found
    checks/        checks a page when a crawler asks for it, or people's traffic hints at a change
    probe/         cheap requests that tell whether a page's data has moved
    outages        asks a site's good pages before bad news about one is believed
    site/          the site report's analysis, and crawls: both read stored renders
    sitemaps/      where most URLs come from
    invalidation/  takes pages out of service: revalidations, changes and purges
    maintenance/   retention, rerouting, admissions and the disk limit

singletons     jobs that only one control plane may run at a time
pacing         sharing the event loop
db/            every SQL statement, and the transactions that they run in
model/         rows as values, and every rule about them as a pure function
"""
