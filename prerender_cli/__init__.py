"""The `prerender` command.

main          the registry of subcommands
options       the flags that several commands share
serving       `up`, `proxy`, `control` and `renderer`
supervisor/   starts, watches and stops the roles' processes
admin/        one command for each call of the admin API
demo/         a small client-rendered shop, and `demo`
text          text from a site, made safe for a terminal
"""
