"""Prints what programs may rely on: commands, settings, metrics, gRPC and Python names.

    python scripts/public_surface.py

It describes whichever release the interpreter imports. Each line is one promise, written so that
a compatible change only adds lines. The tests check that a release's lines all still hold.
"""

import ast
import inspect
import pkgutil
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from importlib import import_module
from types import ModuleType
from typing import Any

import typer
from google.protobuf.descriptor import Descriptor, EnumDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto
from pydantic import BaseModel

import prerender_core
import protos
from prerender_cli.main import PANELS, build_app
from prerender_core.settings.schema import Settings
from prerender_core.telemetry.catalogue import CATALOGUE

# These are public besides `prerender_core` and `protos`.
PUBLIC_MODULES = (
    "prerender_cli.main",
    "prerender_cli.demo.shop",
    "proxy_addons.mitmdump",
    "proxy_addons.worker",
    "proxy_addons.policy.decision",
    "control.plane",
    "control.results.decision",
    "renderer.worker",
    "renderer.engine",
    "renderer.visit",
    "renderer.verdict",
)


def commands(command: Any, name: str) -> Iterator[str]:
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    options = [it for it in command.params if it not in arguments]
    name_and_required = " ".join([name, *(it.opts[0] for it in options if it.required)])
    for given in range(sum(it.required for it in arguments), len(arguments) + 1):
        yield f"command {name_and_required}{' ARGUMENT' * given}"
    for option in options:
        for flag in option.opts + option.secondary_opts:
            yield f"flag {name} {flag}{'' if option.is_flag else ' VALUE'}"
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{name} {word}")


def settings(section: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield f"setting {prefix}{name}"
        for inner in _sections_in(field.annotation):
            yield from settings(inner, f"{prefix}{name}.")


def _sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in getattr(annotation, "__args__", ()):
        yield from _sections_in(argument)


def metrics() -> Iterator[str]:
    for it in CATALOGUE.values():
        yield f"metric {it.name} {it.kind} ({', '.join(it.labels)})"


def wire_format() -> Iterator[str]:
    for module in _modules_of(protos):
        if not module.__name__.endswith("_pb2"):
            continue
        file = module.DESCRIPTOR
        for service in file.services_by_name.values():
            for it in service.methods:
                asked = "stream " * it.client_streaming + it.input_type.name
                answered = "stream " * it.server_streaming + it.output_type.name
                yield f"rpc {it.full_name}({asked}) {answered}"
        for name, kind in {**file.message_types_by_name, **file.enum_types_by_name}.items():
            yield f"python {module.__name__}.{name}"
            yield from _type_on_the_wire(kind)


def _type_on_the_wire(kind: Descriptor | EnumDescriptor) -> Iterator[str]:
    if isinstance(kind, EnumDescriptor):
        yield from (f"value {kind.full_name}.{it.name} = {it.number}" for it in kind.values)
        return
    for it in kind.fields:
        named = it.message_type or it.enum_type
        of = named.full_name if named else FieldDescriptorProto.Type.Name(it.type)[5:].lower()
        label = "repeated " if it.is_repeated else "optional " * it.has_presence
        yield f"field {it.full_name} = {it.number} {label}{of}"
    for nested in (*kind.nested_types, *kind.enum_types):
        yield from _type_on_the_wire(nested)


def python_names(*, with_imports: bool) -> Iterator[str]:
    """A name that a module only imports is no promise, but it keeps one that has moved."""
    for module in (*_modules_of(prerender_core), *map(import_module, PUBLIC_MODULES)):
        yield f"python {module.__name__}"
        for name in vars(module) if with_imports else _defined_in(module):
            if not name.startswith("_"):
                yield from _named(f"{module.__name__}.{name}", getattr(module, name))


def _modules_of(package: ModuleType) -> Iterator[ModuleType]:
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not found.name.endswith(".migrations.env"):  # only Alembic can import it
            yield import_module(found.name)


def _defined_in(module: ModuleType) -> Iterator[str]:
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield statement.name
        elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.TypeAlias):
            names = (it for it in ast.walk(statement) if isinstance(it, ast.Name))
            stored = (it.id for it in names if isinstance(it.ctx, ast.Store))
            yield from filter(vars(module).__contains__, stored)


def _named(name: str, value: object) -> Iterator[str]:
    yield f"python {name}"
    if not (inspect.isclass(value) or inspect.isfunction(value)) or not _is_ours(value):
        return
    if not inspect.isclass(value):
        yield from _calls(name, value)
        return
    if not issubclass(value, Enum | BaseModel | Exception):
        yield from _calls(name, value)
    members = {it for base in value.__mro__ if _is_ours(base) for it in vars(base)}
    members.update(it.name for it in (fields(value) if is_dataclass(value) else ()))
    members.update(getattr(value, "model_fields", ()))
    for member in members:
        if not member.startswith(("_", "model_")):
            yield from _named(f"{name}.{member}", getattr(value, member, None))


def _is_ours(value: object) -> bool:
    packages = ("control.", "prerender_cli.", "prerender_core.", "proxy_addons.", "renderer.")
    return value.__module__.startswith(packages)


def _calls(name: str, function: Any) -> Iterator[str]:
    """Yield the shortest call, each longer one by position, and each with one more keyword."""
    every = inspect.signature(function).parameters.values()
    placed = [it for it in every if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)]
    keywords = [it for it in every if it.kind is it.KEYWORD_ONLY]
    required = [f"{it.name}=" for it in keywords if it.default is it.empty]
    for given in range(sum(it.default is it.empty for it in placed), len(placed) + 1):
        yield f"call {name}({', '.join([it.name for it in placed[:given]] + required)})"
    yield from (f"call {name}(…, {it.name}=)" for it in keywords if it.default is not it.empty)


def surface(*, with_imports: bool = False) -> set[str]:
    app = build_app(name for panel in PANELS.values() for name in panel)
    return {
        *commands(typer.main.get_command(app), "prerender"),
        *settings(Settings, ""),
        *metrics(),
        *wire_format(),
        *python_names(with_imports=with_imports),
    }


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
