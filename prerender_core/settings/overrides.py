"""What may change while a process runs, and how overrides lie on top of the written settings."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from pydantic import BaseModel, SecretStr

from prerender_core.errors import BadRequestError, OperatorError
from prerender_core.settings.loading import check_source, parse_yaml
from prerender_core.settings.schema import Settings
from prerender_core.settings.source import Source

MAX_VALUE_LENGTH = 64 << 10

NEED_A_RESTART = (
    "data",
    "proxy.listen",
    "proxy.workers",
    "proxy.addons",
    "proxy.tls",
    "renderer.browser",
    "renderer.sandbox",
    "control.listen",
    "control.address",
    "control.failover_after",
    "control.tls",
    "store",
    "console",
    "service.listen",
    "monitoring.listen",
    "log.level",
)


class Overridden(NamedTuple):
    settings: Settings
    ignored: dict[str, str]
    """Key to reason, of the overrides that could not be applied."""


def needs_restart(key: str) -> bool:
    """Whether a key is, holds or lies within a setting that is read only at start-up."""
    return any(
        f"{key}.".startswith(f"{fixed}.") or fixed.startswith(f"{key}.") for fixed in NEED_A_RESTART
    )


def check_overrides(source: Source, overrides: Mapping[str, str]) -> Settings:
    """All of them, or an error that names the first at fault. Values are YAML."""
    for key, text in overrides.items():
        if needs_restart(key):
            raise BadRequestError(f"{key} needs a restart; change it in the settings file")
        if not (key and text.strip()):  # an unset shell variable must not put the default in force
            raise BadRequestError(f"{key}= needs a key and a value; null is the empty value")
        if len(key) + len(text) > MAX_VALUE_LENGTH:
            raise BadRequestError(f"{key[:80]} is larger than 64 KB; put it in the settings file")
    try:
        parsed = [(key.split("."), parse_yaml(key, text)) for key, text in overrides.items()]
        settings = check_source(source, sorted(parsed, key=lambda override: override[0]))
    except OperatorError as error:
        raise BadRequestError(str(error)) from None
    _check_sites_can_be_served(settings)
    for key in overrides:
        value = _value_at(settings, key)
        if isinstance(value, BaseModel):  # it would reset the keys that it leaves out
            example = f"{key}.{next(iter(type(value).model_fields))}"
            raise BadRequestError(f"{key} is a section; override its keys, such as {example}")
        if holds_secret(value):
            raise BadRequestError(f"{key} holds a secret; change it in the settings file")
    return settings


def _check_sites_can_be_served(settings: Settings) -> None:
    if not settings.served.all:
        raise BadRequestError("there would be no site to serve; keep `origin` or `sites`")
    for folder in settings.folders:
        if not folder.is_served:
            raise BadRequestError(f"serving the folder {folder} needs a restart")


def refuse_unclear_list(settings: Settings, key: str, text: str) -> None:
    """Ask what is meant by text such as `ref, colour`, which YAML reads as a list of one item."""
    items = [item.strip() for item in re.split(r"[,\n]", text) if item.strip()]
    is_bare = not text.lstrip().startswith(("'", '"')) and isinstance(parse_yaml(key, text), str)
    if len(items) > 1 and is_bare and type(_value_at(settings, key)) is tuple:
        several, one = (json.dumps(it, ensure_ascii=False) for it in (items, [text.strip()]))
        raise BadRequestError(
            f"{key} is a list: is this {len(items)} items or one? Write {several} or {one}"
        )


def apply_overrides(source: Source, overrides: Mapping[str, str]) -> Overridden:
    """As many as still make sense, since the program or the file may have changed under them."""
    with suppress(BadRequestError):
        return Overridden(check_overrides(source, overrides), {})
    kept: dict[str, str] = {}
    settings = check_overrides(source, kept)
    while True:  # in rounds, because one may be valid only once another is in
        ignored, waiting = {}, sorted(overrides.keys() - kept.keys())
        for key in waiting:
            try:
                settings = check_overrides(source, kept | {key: overrides[key]})
                kept[key] = overrides[key]
            except BadRequestError as error:
                ignored[key] = str(error)
        if len(ignored) == len(waiting):
            return Overridden(settings, ignored)


def awaiting_restart(started: Settings, wanted: Settings) -> list[str]:
    # The text is compared too, because a process may have resolved what was written: port 0, say.
    return [
        key
        for key in NEED_A_RESTART
        if _value_at(started, key) != _value_at(wanted, key)
        and started.source.written(key) != wanted.source.written(key)
    ]


def keeping_fixed(running: Settings, wanted: Settings) -> Settings:
    """`wanted`, except for what only a restart changes."""
    for key in NEED_A_RESTART:
        section, _, name = key.partition(".")
        value = attrgetter(key)(running)
        if name:
            value = getattr(wanted, section).model_copy(update={name: value})
        wanted = wanted.model_copy(update={section: value})
    return wanted


def holds_secret(value: object) -> bool:
    match value:
        case BaseModel():
            return any(holds_secret(getattr(value, name)) for name in type(value).model_fields)
        case dict():
            return any(map(holds_secret, value.values()))
        case tuple() | list():
            return any(map(holds_secret, value))
        case _:
            return isinstance(value, SecretStr)


def _value_at(settings: Settings, key: str) -> object:
    value: object = settings
    for name in key.split("."):
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value
