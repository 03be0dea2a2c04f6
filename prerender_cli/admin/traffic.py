"""`prerender traffic` and `negative`."""

from collections.abc import Sequence
from itertools import batched
from math import ceil
from typing import Annotated

from typer import Option

from prerender_cli.admin.command import Admin, admin_command
from prerender_cli.admin.display import facts, table
from prerender_core.errors import OperatorError
from prerender_core.settings.values import parse_duration
from protos import operations_pb2 as pb

_BARS = " ▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 20


@admin_command
def traffic(
    admin: Admin,
    last: Annotated[str, Option(metavar="TIME", help="How far back to look, up to 31d.")] = "1h",
) -> None:
    """Requests by crawler, route and decision, with miss reasons, page age and latency."""
    try:
        window = parse_duration(last)
    except ValueError as error:
        raise OperatorError(f"--last: {error}") from None
    if not window:
        raise OperatorError("--last must be longer than 0s")
    answer = admin.call(admin.stub.GetTraffic, pb.GetTrafficRequest(window_seconds=window))
    rows = [
        ("" if number else series.title, line.label, round(line.total), _sparkline(line.values))
        for series in sorted(answer.series.values(), key=lambda it: it.position)
        for number, line in enumerate(series.lines)
    ]
    found = table(["", "", "Total", f"Over the last {last}"], rows)
    admin.show(answer, found or f"Nothing was reported in the last {last}.")


@admin_command
def negative(admin: Admin) -> None:
    """The negative cache's policy, and what it has answered and got wrong."""
    answer = admin.call(admin.stub.GetNegativeCache, pb.GetNegativeCacheRequest())
    counts = {
        "answers": answer.answers,
        "stores": answer.stores,
        "recheck_live": answer.recheck_live,
        "expired_live": answer.expired_live,
        **dict(sorted(answer.others.items())),
    }
    admin.show(answer, " ".join(answer.policy), facts({k: round(n) for k, n in counts.items()}))


def _sparkline(values: Sequence[float]) -> str:
    sums = [sum(group) for group in batched(values, ceil(len(values) / _SPARKLINE_WIDTH))]
    return "".join(_BARS[ceil(value / max(sums) * (len(_BARS) - 1))] for value in sums)
