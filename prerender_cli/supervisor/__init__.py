"""Runs each role in a process of its own.

supervisor   the order of starting and stopping, restarts, and signals
child        one role's process, as the supervisor sees it
role         the same process from inside
log_relay    several processes' log lines on one pipe, each line whole

A socket joins the supervisor to each child. The child reads its `Launch` from it, answers with one
line when it is ready or cannot start, and takes the socket's closing for the supervisor's death.
"""
