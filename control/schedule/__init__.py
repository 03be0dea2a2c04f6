"""Hands due URLs to renderers, and hears what crawlers and operators ask for.

dispatcher  pushes jobs to the fleet, and takes their results back
claims      chooses the rows for the next jobs, and takes back those whose jobs were lost
fleet       the connected renderers, and the calls that wait for their jobs
demand      crawlers and operators who want a render now
discovery   whether a URL that only a crawler has named may join
"""
