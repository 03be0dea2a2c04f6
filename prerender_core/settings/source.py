"""Settings as they were written, kept so that they can be checked again with a change."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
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
    defaults: Tree = field(default_factory=dict, compare=False)
    """What an image or a service unit prefers to the built-in defaults."""

    def tree(self, overrides: Iterable[Assignment] = ()) -> Tree:
        tree = deepcopy(_over(self.defaults, self.from_file))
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
        value: object = replace(self, defaults={}).tree()
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value


def _over(defaults: Tree, given: Tree) -> Tree:
    tree = defaults | given
    for name, section in defaults.items():
        if isinstance(section, dict) and isinstance(given.get(name), dict | None):
            tree[name] = _over(section, given.get(name) or {})
    return tree
