"""Watches: the one request that a rule names, or a request that release 0.1.0 recorded.

Their answers are read as that release read them, so that its baselines can still be compared.

fields     an answer as named fields, and their checksums
answers    what a reply says, or why it says nothing
learning   the watches that a render leaves
checking   repeats a URL's watches, and says what they mean
"""
