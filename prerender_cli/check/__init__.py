"""`prerender check`, which tells a CI job whether a build would hurt what crawlers get.

command    its flags, and the renders
sampling   a steady sample of a sitemap's pages
results    the rule for what is wrong with a page, and the baseline that it is compared with
output     the results as text, JSON and JUnit XML
"""
