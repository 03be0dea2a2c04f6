"""Where most URLs come from.

download    one file, bounded, unzipped and decoded
parser      its entries, whatever its format
dates       lastmod and changefreq, as sites write them
listing     what an entry does to a URL's row
walk        one pass over a sitemap and its children
follower    starts walks, on command and when they are due
robots      what robots.txt allows
"""
