"""The change probe."""

import re
from datetime import time
from typing import Annotated, Literal, Self

from cssselect import HTMLTranslator, SelectorError
from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from prerender_core.settings.pages import Stored, Text, TimeZone
from prerender_core.settings.sites import PathPrefix, SecretHeaders
from prerender_core.settings.values import Duration, Many, Period, Section, seconds

PLACEHOLDER = re.compile(r"\{(query\.[\w.-]+|\w+)\}")
PATH_STEP = re.compile(r"\[(\d+|\*?)\]|\[['\"]([^'\"]+)['\"]\]|(?:^|\.)([^.\[\]]+)")


def _json_path(path: str) -> str:
    bare = path.removeprefix("$").removeprefix(".")
    if ".." in path or PATH_STEP.sub("", bare):
        raise ValueError(f"{path!r} is not a JSON path; write it like variants[*].price")
    return bare


def _selector(selector: str) -> str:
    try:
        HTMLTranslator().css_to_xpath(selector)
    except SelectorError:
        raise ValueError(f"{selector!r} is not a CSS selector; write it like .price") from None
    return selector


def _local_time(value: time) -> time:
    if value.tzinfo:
        raise ValueError("write a local time like 03:00, and name its zone in probe.timezone")
    return value


JsonPath = Annotated[Text, AfterValidator(_json_path)]


class ProbeRequest(Section):
    """`{url}`, `{path}`, `{query.NAME}` and the named groups of `pattern` are filled in."""

    url: Text
    """A path of the page's own site, or a URL of a first-party host."""
    method: Literal["GET", "POST"] = "GET"
    """The request's method."""
    headers: SecretHeaders = {}  # noqa: RUF012
    """Headers to send. Their values are never shown."""
    body: Stored = ""
    """Text, or YAML to be sent as JSON."""


class ProbeRule(Section):
    """What to watch for the pages that match. Every condition that is given must match."""

    name: Text
    """Its name in logs and reports."""
    host: Annotated[str, AfterValidator(str.lower)] | None = None
    """Match only the site with this public host."""
    prefix: PathPrefix = "/"
    """Match paths that start with this."""
    pattern: re.Pattern[str] | None = None
    """Match paths in which this regular expression is found."""
    request: ProbeRequest | None = None
    """The API request to make. Without one, the document's JSON-LD offers are watched."""
    selectors: Many[Annotated[Text, AfterValidator(_selector)]] = ()
    """CSS selectors to watch, besides the offers."""
    paths: Many[JsonPath] = ()
    """JSON paths to watch. Without any, the whole answer is."""
    price: JsonPath | None = None
    """Where the answer states the price that the page's offers must agree with."""
    availability: JsonPath | None = None
    """Where the answer states their availability."""
    withdrawn: tuple[Annotated[int, Field(ge=200, le=499)], ...] = (404, 410)
    """Statuses that mean that the page's subject is gone."""
    ignore: Many[Text] = ()
    """Fields whose change does nothing."""
    soft: Many[Text] = ()
    """Fields whose change files a render while the page keeps serving."""

    @model_validator(mode="after")
    def _check_request(self) -> Self:
        if self.request is None:
            if self.paths or self.price or self.availability:
                raise ValueError("JSON paths need a request to read them from; add request.url")
            return self
        if self.selectors and (self.paths or self.price or self.availability):
            raise ValueError("an answer is either HTML or JSON; keep selectors or the JSON paths")
        known = ("url", "path", *(self.pattern.groupindex if self.pattern else ()))
        for name in PLACEHOLDER.findall(self.request.url):
            if name not in known and not name.startswith("query."):
                raise ValueError(f"nothing fills {{{name}}}; add (?P<{name}>...) to the pattern")
        return self


class CanarySettings(Section):
    """Watches a sample for a change of most pages at once."""

    enabled: bool = True
    """Whether the sample is taken."""
    interval: Period = seconds("30m")
    """How often it is taken."""
    sample: Annotated[int, Field(ge=1, le=10_000)] = 500
    """How many URLs it holds for each route and rule, shared among their templates."""
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.7
    """The changed share above which a template's pages are invalidated."""
    min_compared: PositiveInt = 50
    """A sample that compares fewer URLs cannot trip."""


class ProbeSettings(Section):
    """How changes at the origin are looked for."""

    enabled: bool = True
    """Whether passes, checks and the canary run. Turning it off suspends a pass."""
    mode: Literal["interval", "continuous", "anchored", "manual"] = "interval"
    """When a pass starts: every `interval`, after the last, daily `at` a time, or on command."""
    interval: Period = seconds("6h")
    """From the start of one pass to the start of the next."""
    at: Annotated[time, AfterValidator(_local_time)] = time(3)
    """The local time of day of an anchored pass."""
    timezone: TimeZone = "UTC"
    """The zone of that time."""
    rate_per_second: PositiveFloat = 10
    """The most requests a second to each host, for passes, checks and the canary together."""
    host_rates: dict[Annotated[str, AfterValidator(str.lower)], PositiveFloat] = {}  # noqa: RUF012
    """Other rates for some hosts, such as `{api.example.net: 2}`."""
    render_share: Annotated[float, Field(ge=0, le=1)] = 0.2
    """The share of `render.max_per_second` for pages that only a render can check."""
    timeout: Period = seconds("10s")
    """How long one request may take."""
    concurrency: Annotated[int, Field(ge=1, le=1000)] = 8
    """The most actions in flight. When all are busy, the walk waits."""
    batch: Annotated[int, Field(ge=1, le=5000)] = 100
    """How far the walk runs ahead of its stored cursor: the most that a crash probes twice."""
    hints: bool = True
    """Check a page soon when people's requests suggest that one of its inputs has moved."""
    postpone_up_to: Period | None = None
    """Put off the render of a page that probes unchanged, until the page is this old."""

    rules: Many[ProbeRule] = ()
    """The first that matches a URL applies."""
    learn: bool = True
    """Whether a URL that matches no rule is probed by repeating its page's own requests."""
    never_repeat: Many[Text] = ()
    """Requests whose URL contains one of these are not repeated. `*` stands for any characters."""
    ignore: Many[Text] = ()
    """Fields of those requests whose change does nothing."""
    soft: Many[Text] = ()
    """Fields of those requests whose change files a render while the page keeps serving."""
    shared_by: Annotated[int, Field(ge=2)] = 5
    """A request is shared once pages with this many different paths make it."""
    recheck_after: Duration = seconds("1100ms")
    """The gap between back-to-back fetches: long enough for a clock that counts seconds."""

    canary: CanarySettings = CanarySettings()
