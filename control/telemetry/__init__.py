"""What the processes report. It is kept in the store, so that any control plane can answer.

nodes     heartbeats: who is alive, and their latest figures
series    counts over time, at three resolutions
traffic   which series there are, how a heartbeat feeds them, and how they are read
"""
