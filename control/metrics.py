from prometheus_client import CollectorRegistry, Counter, Histogram


class ControlMetrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.results = Counter(
            "prerender_results",
            "Results of render jobs.",
            ["route", "outcome"],
            registry=self.registry,
        )
        self.render_seconds = Histogram(
            "prerender_render_seconds",
            "Time that one device took to render.",
            ["device"],
            buckets=(0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32),
            registry=self.registry,
        )
        self.change_to_live_seconds = Histogram(
            "prerender_change_to_live_seconds",
            "Time from a change being found to its render being stored.",
            buckets=(1, 10, 60, 600, 1800, 3600, 7200, 14400, 28800, 86400),
            registry=self.registry,
        )
