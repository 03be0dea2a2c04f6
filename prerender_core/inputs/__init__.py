"""A page's inputs as fields and checksums. Renders, experiments and checks all read them here.

A field is one place in an answer, such as `variants[].price` or `p.price`, with every value that is
found there. Each format has one function that walks it and offers every value to a visitor. A
reader collects the values, and an experiment returns other ones, so the two agree on every name.

answers     an answer of any format: its fields, its checksums, and a copy with other values
data        JSON, and the literals of a script
columns     the checksums of JSON's fields, made without visiting each value
masking     a digest of JSON without its request ids and view counters
documents   what an HTML document contributes to its page
react       React's streamed markup and flight data, in a form that does not depend on timing
requests    a recorded request, with its tokens renewed
prices      what looks like a price
"""
