"""Rewrite the reference in docs/settings.md from the schema. With --check, fail if it is stale."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from prerender_core.settings.overrides import NEED_A_RESTART
from prerender_core.settings.schema import Settings

PAGE = Path(__file__).parents[1] / "docs/settings.md"
MARKER = "<!-- What follows is written by scripts/settings_reference.py. -->\n"


def leaves(annotation: Any) -> Iterator[Any]:
    """Every type that an annotation mentions, with each Literal whole."""
    yield annotation
    if get_origin(annotation) is not Literal:
        for argument in get_args(annotation):
            yield from leaves(argument)


def section_in(field: FieldInfo) -> type[BaseModel] | None:
    types = (leaf for leaf in leaves(field.annotation) if isinstance(leaf, type))
    return next((leaf for leaf in types if issubclass(leaf, BaseModel)), None)


def default_of(model: type[BaseModel], name: str) -> str:
    if model.model_fields[name].is_required():
        return "required"
    value = model.model_construct().model_dump(mode="json", include={name}, warnings=False)[name]
    if value in (None, [], {}, ""):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = value if isinstance(value, str) else json.dumps(value).replace('"', "")
    return f"`{text}`"


def meaning_of(field: FieldInfo) -> str:
    literals = (leaf for leaf in leaves(field.annotation) if get_origin(leaf) is Literal)
    choices = ", ".join(f"`{choice}`" for literal in literals for choice in get_args(literal))
    text = " ".join((field.description or "").split()) + (f" Values: {choices}." if choices else "")
    return text.replace("|", "\\|")


def describe(model: type[BaseModel], path: str, described: dict[type, str]) -> Iterator[str]:
    rows, inner = [], []
    for name, field in model.model_fields.items():
        section, key = section_in(field), f"{path}.{name}".lstrip(".")
        is_fixed = any(f"{key}.".startswith(f"{fixed}.") for fixed in NEED_A_RESTART)
        meaning = meaning_of(field) + " **Needs a restart.**" * is_fixed
        if section is None:
            rows.append(f"| `{name}` | {default_of(model, name)} | {meaning} |\n")
            continue
        if section not in described:
            described[section] = (
                key if field.annotation in (section, section | None) else f"{key}[]"
            )
            inner.append(section)
        if field.description:
            rows.append(f"| `{name}` | | {meaning_of(field)} See `{described[section]}`. |\n")
    if rows:
        title = f"`{path}`" if path else "Top level"
        yield f"\n### {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n{''.join(rows)}"
    for section in inner:
        yield from describe(section, described[section], described)


def main() -> None:
    page = PAGE.read_text("utf-8")
    current = page.partition(MARKER)[0] + MARKER + "".join(describe(Settings, "", {}))
    if "--check" not in sys.argv:
        PAGE.write_text(current, "utf-8")
    elif current != page:
        sys.exit(
            "docs/settings.md is out of date. Run .venv/bin/python scripts/settings_reference.py"
        )


if __name__ == "__main__":
    main()
