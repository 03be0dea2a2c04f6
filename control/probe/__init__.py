"""The change probe, which repeats a page's inputs to tell whether its snapshot is still true.

Rules, as pure functions:
    verdicts       what a check can find
    coverage       which inputs a check repeats, and whether that covers the page
    comparison     what the answers mean for the page
    claims         whether a page's offers disagree with the origin's
    rules          which rule a URL has, and the request that it makes
    watches/       the same for a rule's request, and for the baselines of release 0.1.0
Transactions:
    baselines      the baseline that a render leaves
    experiments    asks for them, stores their findings, and withdraws those that a render refutes
    acting         what a change does to a URL
    patching       writes its values into the pages, where that is proved to be right
    patch_review   tests a patch against the render that replaces it
    confirming     what any other verdict does: healing, postponement and coverage
    render_checks  files the pages that only a render can check
Running parts:
    prober         decides what runs next, and runs it
    passes         one pass over the URLs
    single         checks one URL at once, ahead of any pass
    checker        checks one URL, and writes nothing
    repeating      repeats a page's inputs, with their tokens renewed
    fetcher        keeps each host's requests to its rate
    canary         notices a change of most of a template's pages
    deploys        finds out what new code does to a template's pages

Code that runs for every URL reads a repeated protobuf field as `field[:]`, in half the time.
"""
