"""Where most URLs come from.

download    one file from a first-party host, bounded and unzipped
decoding    its text, whatever its encoding
parser      its entries, whatever its format
dates       lastmod and changefreq, as sites write them
listing     what an entry does to a URL's row
walk        one pass over a sitemap and its children
follower    starts walks, on command and when they are due
robots      what robots.txt allows
"""
