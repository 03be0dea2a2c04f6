"""One command for each call of `prerender.v1.Admin`.

command     `@admin_command`: the shared flags, the connection, and errors as one line
documents   an answer as JSON
display     an answer as tables and sentences
status, explain, snapshots, sitemaps, actions
            the commands; `actions.pause` is the one to copy for a new command
"""
