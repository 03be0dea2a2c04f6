"""Whether a URL's devices got the same page, as renderers and the control plane both judge it."""

from collections.abc import Sequence
from enum import IntEnum

from protos.render_pb2 import DeviceResult


class Likeness(IntEnum):
    """From the best news to the worst."""

    SAME = 0
    UNKNOWN = 1
    """A device's render failed."""
    OTHER_MARKUP = 2
    """They read the same, but differ in markup, headers or the requests behind them."""
    OTHER_CONTENT = 3


def may_be_copied(result: DeviceResult) -> bool:
    """Return whether one device's result is a sound page that could stand for the others'."""
    record = result.observations.record
    return (
        result.HasField("snapshot")
        and result.observations.HasField("record")
        and not (record.truncated or result.snapshot.facts.noindex)
        and not any(made.varies_by_device for made in record.inputs)
    )


def likeness_of(results: Sequence[DeviceResult]) -> Likeness:
    """Compare the results of further devices with the first, which is a snapshot."""
    return max((_compare(results[0], other) for other in results[1:]), default=Likeness.UNKNOWN)


def _compare(first: DeviceResult, other: DeviceResult) -> Likeness:
    if other.WhichOneof("outcome") in ("failure", None):
        return Likeness.UNKNOWN
    if _content_of(first) != _content_of(other):
        return Likeness.OTHER_CONTENT
    is_same = _markup_of(first) == _markup_of(other) and may_be_copied(other)
    return Likeness.SAME if is_same else Likeness.OTHER_MARKUP


def _content_of(result: DeviceResult) -> tuple[object, ...]:
    record, facts = result.observations.record, result.snapshot.facts
    return result.WhichOneof("outcome"), record.content, record.prices, facts.noindex


def _markup_of(result: DeviceResult) -> tuple[object, ...]:
    """A check of a copy repeats the first device's requests, so those have to be the same too."""
    record = result.observations.record
    displayed = {made.id for made in record.inputs if made.is_quoted}
    return result.snapshot.digest, result.snapshot.headers[:], record.template, displayed
