"""What a render's result does to a URL and its pages.

Rules, as pure functions:
    findings    what each device saw, and whether it is bad news for a good page
    decision    one outcome for the URL, by precedence across devices
    settling    the row after that outcome
Transactions:
    recorder    commits a result: pages, row and strikes together
    pages       pages, their previous snapshots and their bodies
    holds       stops a whole route that has gone bad from replacing its pages
    rollback    puts previous snapshots back
"""
