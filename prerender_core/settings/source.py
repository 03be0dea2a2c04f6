"""Settings as they were written, kept so that they can be checked again with a change."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

type Tree = dict[str, Any]
type Assignment = tuple[list[str], object]


@dataclass(frozen=True, repr=False)
class Source:
    """It takes no part in comparisons: settings that mean the same are equal."""

    file: Path | None = field(default=None, compare=False)
    from_file: Tree = field(default_factory=dict, compare=False)
    on_top: tuple[Assignment, ...] = field(default=(), compare=False)
    """The environment, then the flags."""
    folder_ports: dict[Path, int] = field(default_factory=dict, compare=False)
    """The loopback port on which this command serves each folder that is an origin."""

    def tree(self, overrides: Iterable[Assignment] = ()) -> Tree:
        tree = deepcopy(self.from_file)
        for (*sections, key), value in (*self.on_top, *overrides):
            branch = tree
            for section in sections:
                if not isinstance(branch.get(section), dict):
                    branch[section] = {}
                branch = branch[section]
            branch[key] = deepcopy(value)
        return tree

    def written(self, key: str) -> object:
        """What a dotted key was set to, or None."""
        value: object = self.tree()
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value
