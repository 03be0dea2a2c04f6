"""A reversible suspicion of every page in a scope: one route, or all of them.

scopes      the rows: invalidating and lifting rewrite no page
effects     how many URLs a scope keeps from being served, or would
"""
