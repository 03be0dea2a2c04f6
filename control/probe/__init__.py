"""The change probe: cheap requests that tell whether a page's data has moved.

Rules, as pure functions:
    fields      an answer as named fields, and their checksums
    answers     what a reply says, or why it says nothing
    rules       which rule a URL has, and the request that it makes
    learning    the baseline that a render leaves, and what a re-render teaches
    claims      whether a page's offers disagree with the origin's
    comparison  what the answers mean for a URL
    noise       which fields differ between back-to-back fetches
Transactions:
    baselines   the baselines of a batch of results
    acting      what a change does to a URL
    confirming  what no change does: healing and postponement
Running parts:
    prober      decides what runs next, and runs it
    walk        one pass: the fetchers, the action slots and the heartbeat
    examiner    probes one URL
    fetcher     paces requests, and slows down for an origin in trouble
    canary      notices a change of most pages at once
    deploys     notices a new script bundle

Code that runs for every URL reads a repeated protobuf field as `field[:]`, in half the time.
"""
