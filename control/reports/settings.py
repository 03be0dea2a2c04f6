"""Every setting, with its value and where that came from."""

import json
from collections.abc import Iterator, Mapping

from pydantic import BaseModel

from control.db import notes
from control.db.transaction import Transaction
from control.model.timestamps import timestamp
from prerender_core.settings.overrides import needs_restart
from prerender_core.settings.source import Source
from protos.operations_pb2 import Setting


def list_settings(tx: Transaction, ignored: Mapping[str, str]) -> list[Setting]:
    stored = notes.overrides_with_authors(tx)
    in_force = [key for key, *_ in stored if key not in ignored]
    listed = {
        key: Setting(
            key=key,
            value=value,
            source=_source_of(key, tx.settings.source, in_force),
            meaning=meaning,
            needs_restart=needs_restart(key),
        )
        for key, value, meaning in _leaves(tx.settings, "")
    }
    for key, value, by, at in stored:
        # It may be a whole section, or a key that no longer exists.
        setting = listed.setdefault(key, Setting(key=key, value=value, source="override"))
        setting.MergeFrom(
            Setting(
                override=value,
                overridden_by=by,
                overridden_at=timestamp(at),
                warning=ignored.get(key, ""),
            )
        )
    return [listed[key] for key in sorted(listed)]


def _leaves(section: BaseModel, prefix: str) -> Iterator[tuple[str, str, str]]:
    whole = section.model_dump(mode="json")
    brief = section.model_dump(mode="json", exclude_unset=True)  # of a route, only what was given
    for name, field in type(section).model_fields.items():
        if isinstance(inner := getattr(section, name), BaseModel):
            yield from _leaves(inner, f"{prefix}{name}.")
            continue
        value = brief.get(name, whole[name])
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield prefix + name, text, " ".join((field.description or "").split())


def _source_of(key: str, source: Source, overridden: list[str]) -> str:
    def touches(other: str) -> bool:
        return f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.")

    if any(map(touches, overridden)):
        return "override"
    if any(touches(".".join(path)) for path, _ in source.on_top):
        return "command"
    return "default" if source.written(key) is None else "file"
