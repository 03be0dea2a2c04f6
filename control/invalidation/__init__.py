"""A reversible suspicion of every page in a scope: one route, or all of them."""
