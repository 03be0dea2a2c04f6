"""Remembered 404s: the origin is asked about a dead URL once, for a node or for the cluster.

cache          what the proxy calls: look up, learn from the origin, recheck ageing entries
admission      which answers may be kept, and in what form
guarded_store  one of the stores in prerender_core.negative, made safe for requests to use
breaker        stops asking a store that is slow or dead, and finds out when it is back
"""
