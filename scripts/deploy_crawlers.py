"""Writes the built-in crawlers into the nginx and CDN recipes. With --check, only compares."""

import re
import sys
from pathlib import Path

from prerender_core.crawlers.known import KNOWN_CRAWLERS

DEPLOY = Path(__file__).parents[1] / "deploy"
NOTICE = "Written by scripts/deploy_crawlers.py. Add your crawlers.extra to a copy."


def recipes() -> dict[Path, str]:
    # Escaped with classes, which nginx and JavaScript both read as they stand.
    patterns = [
        "|".join(re.sub(r"[.()]", r"[\g<0>]", token) for token in crawler.tokens)
        for crawler in KNOWN_CRAWLERS
    ]
    entries = "".join(f'"~*{pattern}" 1;\n' for pattern in patterns)
    items = "".join(f'  "{pattern}",\n' for pattern in patterns)
    return {
        DEPLOY / "nginx/crawlers.map": f"# {NOTICE}\n{entries}",
        DEPLOY / "cdn/crawlers.mjs": f"// {NOTICE}\nexport default [\n{items}];\n",
    }


if __name__ == "__main__":
    for file, text in recipes().items():
        if "--check" not in sys.argv:
            file.write_text(text)
        elif file.read_text() != text:
            sys.exit(f"{file} is out of date; run scripts/deploy_crawlers.py")
