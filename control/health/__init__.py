"""Is it healthy? Missing data is `unknown`, never `ok`.

survey    everything that the checks look at, from one snapshot of the store
queue     what is due, by class, and how long it will take
finding   levels, and the shape of a check's answer
checks    the list of checks; each is a pure function of the survey, in one of
          rendering, serving, probing and running
monitor   takes the survey on a timer: gauges, the health line, and pruning
"""
