"""One process's figures. They are plain dictionaries, which only its event loop touches."""

from bisect import bisect_left
from collections import defaultdict

from prerender_core.telemetry.catalogue import Metric
from protos.edge_pb2 import Sample

type Labels = tuple[str, ...]


class Histogram:
    __slots__ = ("_bounds", "counts", "sum")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.sum = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self._bounds, value)] += 1
        self.sum += value


class Meters:
    """Keep what `values` or `histograms` returns, and a request costs one dictionary update."""

    def __init__(self) -> None:
        self._values: dict[str, defaultdict[Labels, float]] = {}
        self._histograms: dict[str, defaultdict[Labels, Histogram]] = {}

    def values(self, metric: Metric) -> defaultdict[Labels, float]:
        """A counter or a gauge, by the values of its labels."""
        return self._values.setdefault(metric.name, defaultdict(float))

    def histograms(self, metric: Metric) -> defaultdict[Labels, Histogram]:
        fresh = defaultdict[Labels, Histogram](lambda: Histogram(metric.buckets))
        return self._histograms.setdefault(metric.name, fresh)

    def samples(self) -> list[Sample]:
        return [
            Sample(metric=name, labels=labels, value=value)
            for name, values in self._values.items()
            for labels, value in values.items()
        ] + [
            Sample(metric=name, labels=labels, value=histogram.sum, buckets=histogram.counts)
            for name, histograms in self._histograms.items()
            for labels, histogram in histograms.items()
        ]
