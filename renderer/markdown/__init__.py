"""A snapshot as Markdown, for agents that would rather not read HTML.

document   the whole text: front matter, main content and offers
layout     headings, lists, code and tables that only roles or styles make so
formulae   KaTeX, MathJax and MathML as TeX
blocks     headings, paragraphs, lists, quotes, code and tables
inline     text, links, images and emphasis, with a page's own punctuation kept inert
"""
