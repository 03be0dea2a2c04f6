"""The slow chores that keep the store in order.

rounds      runs the others when they are due, and retires URLs that nobody wants
patches     files the pages whose patches a mismatch has taken out of service
rerouting   moves rows to the routes that new settings give them
admissions  applies gates, and lets in what a gate or a cap held back
clock       repairs the times that a wrong clock has stored
copies      recalls the pages that devices shared, once they have been found to differ
disk        keeps the store within its size limit
"""
