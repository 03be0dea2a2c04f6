from prerender_core.telemetry import catalogue
from prerender_core.telemetry.meters import Meters


class Figures:
    """The proxy's metrics, each looked up once."""

    def __init__(self, meters: Meters) -> None:
        self._requests = meters.values(catalogue.REQUESTS)
        self._origin_errors = meters.values(catalogue.ORIGIN_ERRORS)
        self._answer_seconds = meters.histograms(catalogue.ANSWER_SECONDS)
        self._page_age = meters.histograms(catalogue.PAGE_AGE_SECONDS)

    def answered(
        self, crawler: str | None, route: str | None, decision: str, reason: str, seconds: float
    ) -> None:
        self._requests[crawler or "", route or "", decision, reason] += 1
        if crawler:
            self._answer_seconds[decision,].observe(seconds)

    def page_served(self, age: float) -> None:
        self._page_age[()].observe(age)

    def origin_error(self, reason: str) -> None:
        self._origin_errors[reason,] += 1
