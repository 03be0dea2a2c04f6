"""Several control planes on one PostgreSQL. The database decides everything; they only report.

singletons  jobs that run once at a time; on one machine, plain locks
leases      the same across machines, with a fence on every write
replica     the heartbeat: the time, the leases, and the other planes' renderers
news        tells the others at once of work that is due and of jobs that ended
"""
