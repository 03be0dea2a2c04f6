"""Settings changed through the admin API. They are stored, and lie on top of every process's own.

keeper    checks and stores a change, and tells the processes that watch
listing   every setting, with its value and where that came from
"""
