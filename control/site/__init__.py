"""What is learned about a site from its stored renders, at no cost to the origin.

analyst    decides when the site is analysed
analysis   one analysis: every URL's faults, and what each crawler has seen of the pages
tallies    the counts that an analysis keeps of a million URLs
crawler    starts, runs and removes crawls
frontier   one step of a crawl: from rendered pages to the URLs that they link to
"""
