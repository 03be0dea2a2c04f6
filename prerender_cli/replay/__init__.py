"""`prerender replay` shows what each negative-cache policy would have done with real traffic.

command      the flags
access_logs  opens log files and parses their lines
visits       picks out the requests that a negative cache would act on
simulation   sorts those by URL and runs each policy over them
report       totals the results and prints them
"""
