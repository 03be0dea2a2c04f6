"""Compares what we give crawlers with what the old service gives them.

differences  what two answers for one URL disagree on
comparer     chooses the URLs, and gets both answers
"""
