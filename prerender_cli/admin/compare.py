"""The `compare` command, which sets our answers beside the old service's."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated

from rich.text import Text
from typer import Argument, Option

from prerender_cli.admin.command import AdminClient, admin_command
from prerender_cli.display import cell, display, print_document, progress_bar
from prerender_core.documents import as_document
from prerender_core.errors import OperatorError
from prerender_core.wording import count
from protos.compare_pb2 import CompareRequest, PageComparison

_OUTCOMES = ("same", "different", "not_compared")
_LISTS = ("offers", "text", "links")


@admin_command
def compare(
    admin: AdminClient,
    urls: Annotated[
        list[str] | None, Argument(help="URLs or paths. Without any, known URLs are sampled.")
    ] = None,
    sample: Annotated[int, Option(min=1, max=1000, help="The size of the sample.")] = 20,
    device: Annotated[str, Option(help="desktop, mobile or tablet.")] = "",
) -> None:
    """Report where our pages differ from those of the service that you are moving from."""
    pages: list[PageComparison] = []
    request = CompareRequest(urls=urls, sample=sample, device=device)
    with progress_bar() as bar:
        task = bar.add_task("comparing", total=None)
        for page in admin.stream(admin.stub.Compare, request):
            pages.append(page)
            bar.update(task, completed=len(pages), total=page.total)
    outcomes = {name: sum(page.outcome == name for page in pages) for name in _OUTCOMES}
    fields = Counter(it.field for page in pages for it in page.differences)
    if admin.as_json:
        print_document(outcomes | {"fields": fields, "pages": list(map(as_document, pages))})
    else:
        totals = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in outcomes.items())
        by_field = ", ".join(f"{field} on {n:,}" for field, n in fields.most_common())
        display(
            *(Text("\n").join(_lines(page)) for page in pages if page.outcome != "same"),
            f"{count(len(pages), 'URL')}: {totals}." + (by_field and f" Differences: {by_field}."),
        )
    if outcomes["not_compared"] == len(pages):
        raise OperatorError(f"no URL could be compared: {pages[0].reason}")


def _lines(page: PageComparison) -> Iterator[Text]:
    yield cell(page.url, "bold")
    if page.reason:
        yield cell(f"  not compared: {page.reason}", "yellow")
    for it in page.differences:
        for side, value in (("ours", it.ours), ("theirs", it.theirs)):
            if it.field not in _LISTS:
                yield cell(f"  {it.field:<10}{side:<13}{value or '(none)'}")
            elif value:
                yield cell(f"  {it.field:<10}{'only ' + side:<13}{value}")
