from typing import Literal, NamedTuple

type Level = Literal["ok", "watch", "bad", "skipped"]


class Diagnosis(NamedTuple):
    name: str
    level: Level
    detail: str
