from enum import IntEnum
from typing import NamedTuple


class Level(IntEnum):
    OK = 0
    UNKNOWN = 1
    WATCH = 2
    BAD = 3

    @property
    def word(self) -> str:
        return self.name.lower()


class Finding(NamedTuple):
    level: Level
    figure: str
    detail: str
    advice: str = ""
    """Shown only when the level is watch or bad."""


def unknown(detail: str) -> Finding:
    return Finding(Level.UNKNOWN, "no data", detail)


def grade(value: float, *, watch: float, bad: float = float("inf")) -> Level:
    return Level.BAD if value >= bad else Level.WATCH if value >= watch else Level.OK


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")
