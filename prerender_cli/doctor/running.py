"""The system that is running, if one is. It fills in what `doctor` was not told."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from prerender_cli.admin.command import connected
from prerender_cli.data_folder import folder_in_use, running_control
from prerender_cli.doctor.diagnosis import Diagnosis
from prerender_core.errors import OperatorError
from prerender_core.settings.schema import Settings
from protos.operations_pb2 import ListSettingsRequest

_MASK = "**********"
_ADVICE = "pass the --origin or --config that you give to `up`"


@dataclass(frozen=True)
class Running:
    diagnosis: Diagnosis
    given: dict[str, str] = field(default_factory=dict)
    """Its settings that are not defaults, with secrets masked."""
    folder: Path | None = None
    """Its data folder, if that is on this machine."""

    def sites(self) -> dict[str, object]:
        """As flags, with what else is needed to render them."""
        if self.diagnosis.level == "bad":
            raise OperatorError(self.diagnosis.detail)
        if not self.given:
            raise OperatorError(f"there is no site to check; {_ADVICE}")
        if _MASK in self.given.get("sites", ""):
            raise OperatorError("the running system's sites have secrets; pass its --config")
        lists = self.given.keys() & {"sites", "renderer.allow_hosts"}
        return {key: json.loads(self.given[key]) for key in lists} | {
            "origin": self.given.get("origin"),
            "site": self.given.get("site"),
            "data": self.folder,
        }

    def correct(self, found: Diagnosis, ours: Settings) -> Diagnosis:
        """Say so where a check looked at our default, and not at what that system uses."""
        urls = {"store": ours.store.url, "redis": ours.redis.url}
        if not self.given or urls.get(found.name, "not a service") is not None:
            return found
        if f"{found.name}.url" in self.given:
            return Diagnosis(found.name, "skipped", "its URL is a secret; pass --config")
        if found.name == "store" and self.folder is None:
            return Diagnosis(found.name, "ok", "the control plane reads it")
        return found


def find_running(settings: Settings, *, insist: bool) -> Running:
    folder = folder_in_use(settings)
    here = running_control(folder)
    if not (here or settings.control.address):
        return Running(Diagnosis("control", "skipped", f"nothing is running on {folder}"))
    try:
        with connected(settings) as admin:
            listed = admin.call_all(admin.stub.ListSettings, ListSettingsRequest()).settings
    except OperatorError as error:  # a settings file may name one that is yet to be started
        return Running(Diagnosis("control", "bad" if insist else "watch", str(error)))
    return Running(
        Diagnosis("control", "ok", f"{admin.address} answers, and takes the token"),
        {it.key: it.value for it in listed if it.source != "default" and it.value != "null"},
        folder if here == admin.address else None,
    )
