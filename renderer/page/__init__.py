"""The scripts that run inside each page, ahead of its own. They share one private scope.

contain.js   takes away what could block a tab or outlive a render
dom.js       reads the DOM past the page's overrides, and through shadow trees
activity.js  timers, streams, frames and DOM changes: is the page still at work?
motion.js    brings animations to their end
leaving.js   holds the page in place when it navigates, and notes where to
lazy.js      sets off what waits to be scrolled into view, and goes back to the top
content.js   is there anything here beyond a loading placeholder?
styles.js    the text of each stylesheet
scoping.js   keeps each element's styles when shadow trees are flattened
nesting.js   keeps the tree where the HTML parser would rearrange it
head.js      the order of the head's tags
layout.js    how each element is laid out, for the Markdown
capture.js   the page as plain HTML
agent.js     what the renderer calls
"""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import orjson

AGENT = "__prerenderAgent"
_EVERY_FRAME = ("contain",)
_TOP_FRAME = (
    *("dom", "activity", "motion", "leaving", "lazy", "content"),
    *("styles", "scoping", "nesting", "head", "layout", "capture", "agent"),
)


def init_script(site: str, local_storage: Mapping[str, str]) -> str:
    setup = orjson.dumps({"agent": AGENT, "site": site, "localStorage": local_storage}).decode()
    return f"""(setup => {{
        "use strict";
        if (window === top && location.href === "about:blank") return;
        {_source(_EVERY_FRAME)}
        if (window !== top) return;
        {_source(_TOP_FRAME)}
    }})({setup});"""


@cache
def _source(names: tuple[str, ...]) -> str:
    return "\n".join((files(__name__) / f"{name}.js").read_text("utf-8") for name in names)
