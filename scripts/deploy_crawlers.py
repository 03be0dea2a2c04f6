"""Writes the built-in crawlers into the recipes and the docs. With --check, only compares."""

import re
import sys
from pathlib import Path

from prerender_core.crawlers.known import KNOWN_CRAWLERS, SELF_DESCRIBED

ROOT = Path(__file__).parents[1]
NOTICE = "Written by scripts/deploy_crawlers.py. Add your crawlers.extra to a copy."


def recipes() -> dict[Path, str]:
    # Escaped with classes, which nginx and JavaScript both read as they stand.
    patterns = [
        "|".join(re.sub(r"[.()+]", r"[\g<0>]", token) for token in crawler.tokens)
        for crawler in KNOWN_CRAWLERS
    ] + [SELF_DESCRIBED]
    entries = "".join(f'"~*{pattern}" 1;\n' for pattern in patterns)
    items = "".join(f'  "{pattern}",\n' for pattern in patterns)
    return {
        ROOT / "deploy/nginx/crawlers.map": f"# {NOTICE}\n{entries}",
        ROOT / "deploy/cdn/crawlers.mjs": f"// {NOTICE}\nexport default [\n{items}];\n",
    }


def manual() -> dict[Path, str]:
    """Rewrite the last cell of each kind's row in the table of names."""

    def row(found: re.Match[str]) -> str:
        marks = {it.name: "†" * bool(it.proof) for it in KNOWN_CRAWLERS if it.kind == found[2]}
        return f"{found[1]} {', '.join(name + marks[name] for name in sorted(marks))} |"

    page = ROOT / "docs/crawlers.md"
    return {page: re.sub(r"(?m)^(\| `(\w+)` \|[^|]+\|).*", row, page.read_text())}


if __name__ == "__main__":
    for file, text in (recipes() | manual()).items():
        if "--check" not in sys.argv:
            file.write_text(text)
        elif file.read_text() != text:
            sys.exit(f"{file} is out of date; run scripts/deploy_crawlers.py")
