"""`prerender status`."""

from google.protobuf.timestamp_pb2 import Timestamp
from rich.filesize import decimal
from rich.table import Table

from prerender_cli.admin.command import Admin, admin_command
from prerender_cli.admin.display import cell, facts, table, when
from prerender_core.wording import count
from protos import admin_pb2 as pb


@admin_command
def status(admin: Admin) -> None:
    """Every known URL by state, and what is still owed."""
    answer = admin.call(admin.stub.GetStatus, pb.GetStatusRequest())
    states = sorted(answer.states.items(), key=lambda state: (-state[1], state[0]))
    holds = ((h.route, when(h.since), h.good_trials, h.reason) for h in answer.holds)
    counters = ((name, round(value)) for name, value in sorted(answer.counters.items()) if value)
    admin.show(
        answer,
        _summary(answer),
        table(["State", "URLs"], [*states, (cell("total", "bold"), answer.total)]),
        table(["Renderer", "Slots", "Jobs"], ((r.name, r.slots, r.jobs) for r in answer.renderers)),
        table(["Held route", "Since", "Good trials", "Reason"], holds),
        table(["Keeps killing renderers"], ([url] for url in answer.renderer_killers)),
        table(["Retired", "URLs"], sorted(answer.retired.items())),
        table(["Counter", "Total"], counters),
    )


def _summary(answer: pb.Status) -> Table:
    rendering = cell("running", "green")
    if answer.paused:
        rendering = cell("paused, until `prerender resume`", "yellow")
    elif not answer.renderers:
        rendering = cell("no renderer is connected", "red")
    store = decimal(int(answer.store_bytes))
    retiring = (
        f"{count(answer.retiring_unrendered, 'URL')}, the first {when(answer.first_retirement_at)}"
        f" and the last {when(answer.last_retirement_at)}; see `prerender backfill`"
    )
    return facts(
        {
            "Rendering": rendering,
            "Without a page": _backlog(answer.unserved, answer.oldest_unserved_at),
            "Changed, waiting": _backlog(answer.due_changed, answer.oldest_changed_at),
            "Retiring unrendered": cell(retiring, "yellow") if answer.retiring_unrendered else None,
            "Store": cell(f"{store}, and out of room; see `prerender health`", "red")
            if answer.disk_full
            else store,
        }
    )


def _backlog(urls: int, oldest: Timestamp) -> str:
    return f"{count(urls, 'URL')}, the oldest from {when(oldest)}" if urls else "none"
