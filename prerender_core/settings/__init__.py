"""Settings: checked once, here, so that no code downstream needs a fallback.

schema    the whole tree, and the checks that span sections
values    durations, sizes and addresses as operators write them
sites, crawlers, serving, proxy, pages, rendering, schedule, negative, probe, services, loop_lag
          one file for each group of sections
loading   file, then environment, then flags
source    what was written there, kept for the next change
overrides what may change while running, and what lies on top
live      the settings in force in a process
"""
