"""Who is asking.

known      the crawlers that we know, and how each proves its identity
classify   from a User-Agent to a crawler and its device
fetches    what a crawler got for its request
"""
