"""One command for each call of `prerender.v1.Admin`.

command     `@admin_command`: the shared flags, the connection, and errors as one line
display     an answer as JSON, or as tables and sentences
health, traffic, records, settings,
status, explain, snapshots, sitemaps, actions, probe, changed, invalidate
            the commands; `actions.pause` is the one to copy for a new command
"""
