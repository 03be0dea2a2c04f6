"""The checksum of each field of parsed JSON, made a column at a time.

A check does this for every answer whose bytes differ, if only by a request id. Visiting each value
in Python costs ten times what parsing does. Here a field's values are gathered and serialised by
calls that run in C, so Python's share is by the field. The names are those of `walk_json`.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any
from zlib import crc32

import orjson

from prerender_core.inputs.data import LENGTH, WHOLE, child_name, member_name, walk_json

type Column = Sequence[Any]
"""The values of one field, of which there is at least one."""

KEYS_CACHED = 100

_SCALARS = frozenset({str, int, float, bool, type(None)})


def json_checksums(documents: list[Any]) -> dict[str, int]:
    """Take an answer's JSON documents, of which there is usually one."""
    checksums: dict[str, int] = {}
    _add_column(checksums, "", documents, 0)
    return checksums


def _add_column(checksums: dict[str, int], name: str, values: Column, seed: int) -> None:
    """Add every field at and below `name`. The seed says which holders have these values."""
    if type(values[0]) in _SCALARS:
        text = orjson.dumps(values)
        if (b"{" not in text and text.find(b"[", 1) < 0) or _are_plain(values, text):
            name = name or WHOLE
            checksums[name] = crc32(text, checksums.get(name, 0) ^ seed)
            return
    kinds = set(map(type, values))
    if kinds <= _SCALARS:
        _add_by_walking(checksums, name, values, seed)
    elif kinds == {dict}:
        _add_objects(checksums, name, values, seed)
    elif kinds == {list}:
        lengths = list(map(len, values))
        _add_column(checksums, child_name(name, LENGTH), lengths, seed)
        if items := values[0] if len(values) == 1 else list(chain.from_iterable(values)):
            # Several lists' items count with their lengths, in case one moves to the next list.
            seed = seed if len(values) == 1 else crc32(orjson.dumps(lengths), seed)
            _add_column(checksums, f"{name}[]", items, seed)
    else:
        for among in ({dict}, {list}, _SCALARS):
            if places := [place for place, value in enumerate(values) if type(value) in among]:
                _add_column(checksums, name, [values[i] for i in places], _seeded(places, seed))


def _are_plain(values: Column, text: bytes) -> bool:
    """Return whether no value is an object or a list, or a string that may hold one as JSON."""
    return b'"{' not in text and b'"[' not in text and set(map(type, values)) <= _SCALARS


def _add_objects(checksums: dict[str, int], name: str, objects: Column, seed: int) -> None:
    keys, columns = tuple(objects[0]), None
    if len(keys) > 1 and sum(map(len, objects)) == len(keys) * len(objects):
        with suppress(KeyError):  # usually they all have the same keys
            columns = dict(
                zip(keys, zip(*map(itemgetter(*keys), objects), strict=True), strict=True)
            )
    if columns is None:
        keys = tuple(dict.fromkeys(chain(*objects)))
    if "uses" in keys:  # perhaps a node of SvelteKit's data
        _add_by_walking(checksums, name, objects, seed)
        return
    named, ids = _children(name, keys) if len(keys) <= KEYS_CACHED else _name_children(name, keys)
    if ids:
        by_id = [{key: item for key, item in each.items() if key in ids} for each in objects]
        _add_by_walking(checksums, name, by_id, seed)
    for key, child in named:
        if columns:
            _add_column(checksums, child, columns[key], seed)
        elif len(column := [each[key] for each in objects if key in each]) == len(objects):
            _add_column(checksums, child, column, seed)
        else:
            places = [place for place, each in enumerate(objects) if key in each]
            _add_column(checksums, child, column, _seeded(places, seed))


def _name_children(name: str, keys: tuple[str, ...]) -> tuple[list[tuple[str, str]], set[str]]:
    """Return the keys that name a field with that name, and the keys that are data, such as ids."""
    named = {key: member_name(name, key) for key in sorted(keys)}
    ids = {key for key, child in named.items() if not child.endswith(key)}
    return [pair for pair in named.items() if pair[0] not in ids], ids


_children = lru_cache(maxsize=2048)(_name_children)


def _add_by_walking(checksums: dict[str, int], name: str, values: Column, seed: int) -> None:
    found: defaultdict[str, list[tuple[int, Any]]] = defaultdict(list)

    def collect(field: str, value: Any, place: int) -> Any:
        found[field].append((place, value))
        return value

    for place, value in enumerate(values):
        walk_json(value, name, collect, place)
    for field, placed in found.items():
        placed.sort(key=lambda pair: pair[0])  # so that the order of keys does not count
        checksums[field] = crc32(orjson.dumps(placed), checksums.get(field, 0) ^ seed)


def _seeded(places: list[int], seed: int) -> int:
    return crc32(orjson.dumps(places), seed)
