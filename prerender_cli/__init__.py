"""The `prerender` command.

main           the registry of subcommands
options        the flags that several commands share
display        tables, progress bars, and text made safe for a terminal
run_commands   `up`, `proxy`, `control` and `renderer`
roles          runs one role in this process, until a signal
supervisor/    starts, watches and stops the roles' processes
admin/         one command for each call of the admin API
data_commands  `backup`, `restore`, `migrate` and `token`
data_folder    locks a data folder, and finds the system that is running on it
check/         `check`, which renders pages of a build and compares them with a baseline
demo/          a small client-rendered shop, and `demo`
doctor/        `doctor`, which checks what the system depends on
preview        `preview`, which shows one page with and without rendering
replay/        `replay`, which runs negative-cache policies over access logs
"""

import os

# gRPC reads these as it is imported.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # we only ever fork to exec
os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # it writes its own lines, not in JSON
