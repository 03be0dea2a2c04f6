"""Runs each role in a process of its own.

supervisor   the order of starting and stopping, restarts, and signals
child        one role's process, as the supervisor sees it
child_main   the program that such a process runs
log_relay    copies several processes' log lines to one stdout, each line whole

A socket joins the supervisor to each child. The child reads its `RoleArguments` from it, answers
with one line when it is ready or cannot start, and exits when the socket closes.
"""
