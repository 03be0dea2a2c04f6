"""Moments, as the admin API carries them."""

from google.protobuf.timestamp_pb2 import Timestamp

from control.model.target import NEVER


def timestamp(moment: float | None) -> Timestamp | None:
    if moment is None or moment >= NEVER:
        return None
    seconds, milliseconds = divmod(int(moment * 1000), 1000)
    return Timestamp(seconds=seconds, nanos=milliseconds * 1_000_000)


def moment_of(stamp: Timestamp) -> float:
    return stamp.ToNanoseconds() / 1e9
