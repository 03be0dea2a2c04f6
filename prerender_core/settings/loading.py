"""Read settings from a file, the environment and flags, each overriding the one before."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from prerender_core.errors import OperatorError
from prerender_core.settings.schema import Settings
from prerender_core.settings.source import Assignment, Source, Tree

ENVIRONMENT_PREFIX = "PRERENDER_"
DEFAULTS_VARIABLE = "PRERENDER_DEFAULTS"
MAX_FILE_BYTES = 1 << 20
MAX_VALUES = 2 * MAX_FILE_BYTES
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")
_PASTED = (
    ("```", "remove the ``` lines"),
    ("\xa0", "replace the file's no-break spaces with plain ones"),
    ("\t", "indent with spaces, not tabs"),
)


def load_settings(
    file: Path | None = None,
    flags: Mapping[str, object] | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Settings:
    """`flags` maps dotted keys, such as `proxy.listen`, to values; None means not given."""
    on_top = [(path, _read_variable(name, text)) for name, path, text in _variables(environment)]
    on_top += [(key.split("."), value) for key, value in (flags or {}).items() if value is not None]
    from_file = _read_file(file) if file else {}
    # What came through a pipe cannot be read a second time.
    watched = file if file and file.is_file() else None
    defaults = parse_yaml(DEFAULTS_VARIABLE, environment.get(DEFAULTS_VARIABLE, "")) or {}
    if not isinstance(defaults, dict):
        raise OperatorError(f"{DEFAULTS_VARIABLE} must hold settings, like {{data: /data}}")
    return check_source(Source(watched, from_file, tuple(on_top), defaults=defaults))


def reread(source: Source) -> Source:
    return replace(source, from_file=_read_file(source.file)) if source.file else source


def check_settings(tree: Mapping[str, object]) -> Settings:
    return check_source(Source(from_file=dict(tree)))


def check_source(source: Source, overrides: Iterable[Assignment] = ()) -> Settings:
    try:
        return Settings.model_validate(source.tree(overrides), context=source)
    except ValidationError as error:
        # A misspelt key is also reported as a missing one; the spelling is the cause.
        cause = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise OperatorError(f"bad setting {_describe(cause)}") from None
    except (OSError, OverflowError, RecursionError) as error:  # from a path or a pattern
        raise OperatorError(f"bad setting: {error}") from None


def _read_file(file: Path) -> Tree:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise OperatorError(f"cannot read {file}: {error.strerror}; check --config") from None
    if len(content) > MAX_FILE_BYTES:
        raise OperatorError(f"{file} is larger than 1 MB; check that --config names the right file")
    # Imported late, since most processes are given no file.
    from prerender_core.text_files import decode_text

    tree = parse_yaml(str(file), decode_text(content))
    if not isinstance(tree, dict | None):
        raise OperatorError(f"{file} must hold `key: value` settings, like `origin: http://…`")
    return tree or {}


def parse_yaml(source: str, content: str) -> Any:
    try:
        tree = YAML(typ="safe", pure=True).load(content)
        _check_expansion(tree)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        # The complaint about a repeated key goes on to quote its values, which may be secret.
        problem = str(error.problem).split(" with value")[0]
        hints = (hint for culprit, hint in _PASTED if culprit in content)
        hint = next(hints, "fix the YAML there")
        raise OperatorError(f"{source}{line}: {problem}; {hint}") from None
    except YAMLError:
        raise OperatorError(f"{source} is not UTF-8 text; save it as UTF-8") from None
    except Exception as error:  # a bad tag or directive comes out as almost any kind
        raise OperatorError(f"{source} cannot be read as YAML: {error}") from None
    return tree


def _check_expansion(tree: object) -> None:
    """Aliases let a few lines stand for billions of values, or for themselves."""
    values = [tree]
    for value in values:
        if isinstance(value, dict):
            values += value.items()
        elif isinstance(value, list | tuple):
            values += value
        elif isinstance(value, str) and _HALF_A_CHARACTER.search(value):
            raise ValueError("it escapes half of a character; write the character itself")
        if len(values) > MAX_VALUES:
            raise ValueError("its aliases repeat without end, or too often")


def _variables(environment: Mapping[str, str]) -> Iterator[tuple[str, list[str], str]]:
    for variable, text in sorted(environment.items()):
        path = variable.removeprefix(ENVIRONMENT_PREFIX).lower().split("__")
        # Other PRERENDER_ names belong to the token, and to middleware on the same machine.
        is_setting = len(path) > 1 or path[0] in Settings.model_fields
        if variable.startswith(ENVIRONMENT_PREFIX) and is_setting:
            yield variable, path, text


def _read_variable(variable: str, text: str) -> object:
    is_structured = text.startswith(("[", "{")) and text.endswith(("]", "}"))
    return parse_yaml(variable, text) if is_structured or text in ("", "null") else text


def _describe(error: ErrorDetails) -> str:
    """Never quotes the input, which may be a secret."""
    path = error["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)[1:]
    if error["type"] == "extra_forbidden":
        known = _keys_under(path[:-1])
        close = difflib.get_close_matches(str(path[-1]), known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
        return f"{key}: no such key; {hint}"
    if error["type"] == "model_type":
        return f"{key}: must hold `key: value` settings ({', '.join(_keys_under(path))})"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{key}: {message}" if key else message


def _keys_under(path: tuple[int | str, ...]) -> list[str]:
    model: type[BaseModel] = Settings
    for part in path:
        if field := model.model_fields.get(str(part)):
            model = next(_models_in(field.annotation), model)
    return list(model.model_fields)


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
