"""`prerender explain`."""

from typing import Annotated

from rich.filesize import decimal
from rich.table import Table
from typer import Option

from prerender_cli.admin.command import Admin, admin_command
from prerender_cli.admin.display import cell, facts, table, when
from prerender_cli.options import Url
from prerender_cli.text import plain
from prerender_core.wording import span
from protos import admin_pb2 as pb


@admin_command
def explain(
    admin: Admin,
    url: Url,
    crawler: Annotated[str, Option(metavar="WHO", help="A name, or a User-Agent.")] = "googlebot",
) -> None:
    """A URL's state and pages, and the reasons for them."""
    answer = admin.call(admin.stub.Explain, pb.ExplainRequest(url=url, crawler=crawler))
    verdicts = (
        (each.device, each.status, "; ".join(f"{h.name}: {h.value}" for h in each.headers))
        for each in answer.verdicts
    )
    watched = (
        (each.fields, each.noise_fields, each.shared, f"{each.method} {each.url}")
        for each in answer.watching.requests
    )
    admin.show(
        answer,
        _schedule(answer),
        table(
            ["On", f"{plain(answer.crawler)} would get"],
            ((it.device, it.detail) for it in answer.prospects),
        ),
        *map(_page, answer.pages),
        table(["Fields", "Noise", "Shared", "The probe repeats"], watched),
        table(["Declared by script for", "Status", "Headers"], verdicts),
    )


def _schedule(answer: pb.Explanation) -> Table:
    is_withheld = any(page.freshness == "changed" for page in answer.pages)
    effect = "so its pages are not served" if is_withheld else "and waits for a render"
    changed = cell(f"{when(answer.changed_at)}, {effect}", "red")
    crawled = when(answer.last_visit_at)
    is_scheduled = answer.HasField("first_seen_at")
    return facts(
        {
            "URL": cell(answer.key, "bold"),
            "State": answer.state,
            "Because": answer.reason,
            "Changed": changed if answer.changed else None,
            "Route": answer.route,
            "In a sitemap": answer.listed if is_scheduled else None,
            "Last modified": when(answer.lastmod),
            "Due": when(answer.due_at),
            "Rendered every": span(answer.cadence_seconds) if answer.cadence_seconds else None,
            "Last result": answer.outcome,
            "Strikes": answer.strikes or None,
            "Probe": f"{answer.watching.mode} {answer.watching.rule}".strip(),
            "Last probed": when(answer.watching.probed_at),
            "Mismatch": answer.watching.mismatch,
            "First seen": when(answer.first_seen_at),
            "Last crawled": crawled and f"{crawled} (noted hourly)",
            "Retires": when(answer.retires_at),
        }
    )


def _page(page: pb.PageSummary) -> Table:
    offers = (f"{o.price} {o.currency} {o.availability}".strip() for o in page.facts.offers)
    return facts(
        {
            "Page": cell(f"{page.device}, {page.freshness}", "bold"),
            "Rendered": when(page.rendered_at),
            "Content changed": when(page.modified_at),
            "Freshness ends": when(page.fresh_until),
            "Size": f"{decimal(page.size)}, {page.facts.words:,} words",
            "Title": page.facts.title,
            "Canonical": page.facts.canonical,
            "Robots": page.facts.robots,
            "Offers": "; ".join(offers),
            "Previous": "kept; see `prerender diff`" if page.has_previous else None,
        }
    )
