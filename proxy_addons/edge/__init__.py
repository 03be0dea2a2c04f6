"""The proxy's side of the control plane. Serving goes on without it.

visits   what crawlers asked for, coalesced in a bounded buffer
client   sends those, and waits for renders
"""
