"""What is known, what is owed, and what has been retired.

status        every URL by state, and the backlog
explanation   one URL
prospects     what a crawler would get for it
history       what has happened to it
search        finding URLs
negative      the negative cache's policy and counts
admissions    lets in what a gate or a cap held back
retention     retires URLs, and keeps the record of them
disk          the store's size limit
housekeeping  runs those when they are due
counters, notes
"""
