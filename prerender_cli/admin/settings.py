"""The `settings` commands, which list settings and override them in a running system."""

from typing import Annotated

from typer import Argument, Option, Typer

from prerender_cli.admin.command import AdminClient, admin_command
from prerender_cli.display import cell, table, when
from prerender_core.errors import OperatorError
from protos import operations_pb2 as pb

settings = Typer(help="See the settings in force, and override them live.", no_args_is_help=True)


@settings.command("list")
@admin_command
def list_settings(
    admin: AdminClient,
    prefix: Annotated[str, Argument(help="Only keys that start with this.")] = "",
    changed: Annotated[bool, Option("--changed", help="Leave out the defaults.")] = False,
) -> None:
    """List every setting in force at the control plane, and where it came from."""
    answer = admin.call_all(admin.stub.ListSettings, pb.ListSettingsRequest(prefix=prefix))
    shown = [it for it in answer.settings if not changed or it.source != "default" or it.warning]
    rows = ((it.key, _origin(it), it.value) for it in shown)
    ignored = ((it.key, cell(it.warning, "yellow")) for it in shown if it.warning)
    admin.show(
        pb.ListSettingsResponse(settings=shown),
        table(["Setting", "From", "Value"], rows) or "No setting matches.",
        table(["Override ignored until cleared", "Because"], ignored),
    )


@settings.command("set")
@admin_command
def set_settings(
    admin: AdminClient,
    changes: Annotated[list[str], Argument(metavar="KEY=VALUE...", help="Values are YAML.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Only check the change.")] = False,
) -> None:
    """Override settings in every process, without a restart. It takes all of them or none."""
    if len(changes) == 2 and "=" not in changes[0]:
        changes = ["=".join(changes)]
    if not all("=" in change for change in changes):
        raise OperatorError("write each change as KEY=VALUE, like serve.mode=shadow")
    values = dict(change.split("=", 1) for change in changes)
    request = pb.UpdateSettingsRequest(set=values, dry_run=dry_run)
    done = "That is valid; nothing was changed." if dry_run else f"Overrode {', '.join(values)}."
    admin.show(admin.call(admin.stub.UpdateSettings, request), done)


@settings.command()
@admin_command
def clear(admin: AdminClient, keys: Annotated[list[str], Argument(metavar="KEY...")]) -> None:
    """Remove overrides, so that the file, the environment and flags apply again."""
    answer = admin.call(admin.stub.UpdateSettings, pb.UpdateSettingsRequest(clear=keys))
    admin.show(answer, f"Cleared {', '.join(keys)}.")


def _origin(setting: pb.Setting) -> str:
    if setting.overridden_by and not setting.warning:
        return f"override by {setting.overridden_by}, {when(setting.overridden_at)}"
    return setting.source + (", at start-up" if setting.needs_restart else "")
