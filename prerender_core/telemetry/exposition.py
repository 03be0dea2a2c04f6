"""Figures as Prometheus text."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from prerender_core.telemetry.catalogue import CATALOGUE, CLUSTER, Kind, Metric, is_declared
from protos.edge_pb2 import Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(samples_by_node: Mapping[str, Iterable[Sample]]) -> bytes:
    return generate_latest(_Samples(samples_by_node))


class _Samples(Collector):
    def __init__(self, by_node: Mapping[str, Iterable[Sample]]) -> None:
        self._by_node = by_node

    def collect(self) -> Iterator[Family]:
        families: dict[str, Family] = {}
        for node, samples in self._by_node.items():
            for sample in filter(is_declared, samples):
                metric = CATALOGUE[sample.metric]
                if metric.name not in families:
                    name = metric.name.removesuffix("_total")
                    families[metric.name] = Family(name, metric.meaning, metric.kind.value)
                _add(families[metric.name], metric, sample, node)
        return iter(families.values())


def _add(family: Family, metric: Metric, sample: Sample, node: str) -> None:
    labels = dict(zip(metric.labels, sample.labels, strict=True))
    if metric.role != CLUSTER:
        labels["node"] = node
    if metric.kind is not Kind.HISTOGRAM:
        family.add_sample(metric.name, labels, sample.value)
        return
    bounds = [*(str(float(bound)) for bound in metric.buckets), "+Inf"]
    for bound, count in zip(bounds, accumulate(sample.buckets), strict=True):
        family.add_sample(f"{metric.name}_bucket", labels | {"le": bound}, count)
    family.add_sample(f"{metric.name}_count", labels, sum(sample.buckets))
    family.add_sample(f"{metric.name}_sum", labels, sample.value)
