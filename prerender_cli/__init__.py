"""The `prerender` command.

main          the registry of subcommands
options       the flags that several commands share
serving       `up`, `proxy`, `control` and `renderer`
roles         one role in this process, until a signal
supervisor/   starts, watches and stops the roles' processes
admin/        one command for each call of the admin API
demo/         a small client-rendered shop, and `demo`
doctor/       checks what surrounds the system, and `doctor`
backup        `backup` and `restore`, for the embedded store
migrate       `migrate`, from the embedded store to PostgreSQL
preview       `preview`, one page with and without rendering
replay/       `replay`, negative-cache policies over access logs
tokens        `token`
data_folder   one running system to a folder, and where to reach it
text          text from a site, made safe for a terminal
"""

import os

# gRPC reads these as it is imported.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # we only ever fork to exec
os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # it writes its own lines, not in JSON
