"""`prerender replay`: what each negative-cache policy would have done with real traffic.

command     the flags
report      the policies run over the logs, and the table
files       log files as they are found on servers: compressed, rotated, cut short
formats     one line of a combined log, or of ours
visits      the requests that matter
passes      those sorted by URL on disk and simulated, on several cores, in flat memory
simulation  one URL's history under one policy, by the proxy's own expiry rule
"""
