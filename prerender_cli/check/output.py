"""The results of a check as text, JSON and JUnit XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rich.text import Text

from prerender_cli.check.results import CheckedPage
from prerender_cli.display import cell, plain
from prerender_core.wording import count

# XML has no way to write these two, nor the control characters that `plain` escapes.
_NOT_IN_XML = {0xFFFE: "\ufffd", 0xFFFF: "\ufffd"}


def as_text(checked: list[CheckedPage], *, has_baseline: bool) -> Text:
    return Text("\n").join(line for it in checked for line in _lines(it, has_baseline))


def _lines(it: CheckedPage, has_baseline: bool) -> Iterator[Text]:
    verdict = Text("FAIL", "bold red") if it.problems else Text("ok  ", "green")
    seen = it.summary
    found = f": {count(seen.words, 'word')}, {count(seen.offers, 'offer')}" if seen else ""
    found += ", not in the baseline" if seen and has_baseline and not it.in_baseline else ""
    yield Text.assemble(verdict, cell(f"  {it.page} ({it.device}){found}"))
    yield from (cell(f"      {kind}: {detail}") for kind, detail in it.problems)
    yield from (cell(f"      warning: {warning}", "yellow") for warning in it.warnings)


def as_json(checked: list[CheckedPage]) -> dict[str, object]:
    failed = sum(bool(it.problems) for it in checked)
    pages = [
        it._asdict()
        | {
            "ok": not it.problems,
            "problems": [problem._asdict() for problem in it.problems],
            "summary": it.summary and it.summary.model_dump(),
            "seconds": round(it.seconds, 2),
        }
        for it in checked
    ]
    return {"ok": not failed, "checked": len(checked), "failed": failed, "pages": pages}


def as_junit(checked: list[CheckedPage]) -> str:
    totals = {
        "name": "prerender check",
        "tests": str(len(checked)),
        "failures": str(sum(bool(it.problems) for it in checked)),
        "errors": "0",
        "time": f"{sum(it.seconds for it in checked):.2f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals)
    for it in checked:
        name, time = _in_xml(it.page), f"{it.seconds:.2f}"
        case = SubElement(suite, "testcase", classname=it.device, name=name, time=time)
        if lines := [_in_xml(f"{kind}: {detail}") for kind, detail in it.problems]:
            failure = SubElement(case, "failure", type=it.problems[0].kind, message=lines[0])
            failure.text = "\n".join(lines)
        if it.warnings:
            SubElement(case, "system-out").text = "\n".join(map(_in_xml, it.warnings))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _in_xml(text: str) -> str:
    return plain(text).translate(_NOT_IN_XML)
