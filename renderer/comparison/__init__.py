"""Compares a snapshot with the page that a visitor sees, for `prerender preview --compare`.

It shares none of the renderer's in-page scripts, so a fault in them cannot hide itself.

browser  an ordinary Chromium that visits the page, and opens the snapshot with scripts off
view     the words, links and head tags of a page, read from the browser's layout
score    what the snapshot and its Markdown have lost
"""
