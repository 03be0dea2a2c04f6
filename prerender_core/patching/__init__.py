"""Writes changed values into a stored snapshot. Trials and real patches run this same code.

numbers        how a page writes a number, and how one is read from a text
values         the values of an answer that are kept for a patch
texts          a page as three texts: its HTML, its Markdown and its facts
places         what kind of place a number stands in
slots          replaces the numbers in their places
substitutions  switches a page between available and unavailable
comparison     whether a patched page is what a render gave
"""


class PatchDeclinedError(Exception):
    """The page cannot be patched with certainty. The message says why, for an operator."""
