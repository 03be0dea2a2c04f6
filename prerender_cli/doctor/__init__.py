"""`prerender doctor` checks what the system depends on, and changes nothing.

command     asks the running system for its sites, runs the checks and prints them
services    checks the browser, the store and Redis
sites       checks the origin, its bypass secret, request loops and a CDN in front
"""

from typing import Literal, NamedTuple

type Level = Literal["ok", "watch", "bad", "skipped"]


class Diagnosis(NamedTuple):
    """The result of one check."""

    name: str
    level: Level
    detail: str
