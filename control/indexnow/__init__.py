"""Tells search engines which pages have changed.

outbox      the URLs still to announce, queued in the transaction that made their change live
announcer   sends them in batches, and backs off when refused
"""
