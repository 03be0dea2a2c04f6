"""Whether the system is healthy. Missing data is `unknown`, and never `ok`.

survey   everything that the checks look at, and the shape of what they say
checks   the list of checks; each is a pure function of the survey, in `rendering`, `serving`,
         `probing`, `patching` or `running`
monitor  takes the survey on a timer, for the gauges and the health line
"""
