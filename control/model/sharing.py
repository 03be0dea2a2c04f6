"""When one device's render may be served to the others, and what a difference does to that."""

from collections.abc import Collection, Sequence
from enum import StrEnum

from control.model.target import Target
from prerender_core.freshness import Standing
from prerender_core.likeness import Likeness
from prerender_core.settings.schema import Settings
from protos.render_pb2 import DeviceResult
from protos.sharing_pb2 import DeviceSamples

# A template is shared once this many of its URLs have been the same on every device.
ALIKE_URLS = 10
# After a template has been parted, this many wrong copies in a row condemn the rest.
WRONG_COPIES = 3
MAX_TRAITS = 20_000


class Sharing(StrEnum):
    COMPARING = "comparing"
    SHARED = "shared"
    PARTED = "parted"


def is_enabled(settings: Settings) -> bool:
    """Copies are found again by their template, which only a learning probe records."""
    devices = settings.devices
    return devices.share == "auto" and len(devices.default) > 1 and settings.probe.learn


def is_untroubled(target: Target) -> bool:
    """Return False if a URL's last render had bad news, which may have been one device's alone."""
    return target.standing is Standing.ACTIVE and not (target.strikes or target.suspicion)


def sharing_of(samples: DeviceSamples, devices: Sequence[str]) -> Sharing:
    if samples.parted_by:
        return Sharing.PARTED
    is_proven = samples.devices == list(devices) and len(samples.alike) >= ALIKE_URLS
    return Sharing.SHARED if is_proven else Sharing.COMPARING


def covers(samples: DeviceSamples, devices: Sequence[str], traits: Collection[int]) -> bool:
    """Return whether a page with these traits may be copied."""
    is_shared = sharing_of(samples, devices) is Sharing.SHARED
    return is_shared and not set(traits).difference(samples.traits[:])


def add_sample(
    samples: DeviceSamples,
    target: Target,
    results: Sequence[DeviceResult],
    likeness: Likeness,
    now: float,
    *,
    had_one_page: bool,
) -> None:
    """Take a render on every device. With `had_one_page`, they were being served the same page."""
    devices = [result.device for result in results]
    traits = results[0].observations.record.traits[:]
    is_other_content = likeness is Likeness.OTHER_CONTENT
    if samples.parted_by:
        if had_one_page and samples.was_shared and likeness is not Likeness.UNKNOWN:
            samples.wrong_copies = samples.wrong_copies + 1 if is_other_content else 0
            samples.withdraws_copies |= samples.wrong_copies >= WRONG_COPIES
        return
    if likeness >= Likeness.OTHER_MARKUP:
        # A page with a new trait would never have been copied, so it says little about the copies.
        is_like_the_copies = not set(traits).difference(samples.traits[:])
        samples.withdraws_copies = samples.was_shared and is_other_content and is_like_the_copies
        samples.parted_by, samples.parted_at = target.key, now
        del samples.traits[:]
        return
    if samples.devices != devices:
        del samples.alike[:], samples.traits[:]
        samples.devices[:] = devices
    if likeness is Likeness.UNKNOWN:  # or a device that always fails would get copies
        del samples.alike[:]
        return
    if len(samples.alike) < ALIKE_URLS and target.id not in samples.alike:
        samples.alike.append(target.id)
    if len(samples.traits) < MAX_TRAITS:
        samples.traits.extend(sorted(set(traits).difference(samples.traits[:])))
    samples.was_shared |= sharing_of(samples, devices) is Sharing.SHARED


def with_one_page(results: Sequence[DeviceResult]) -> list[DeviceResult]:
    """Give every device the first one's result."""
    copies = [DeviceResult() for _ in results[1:]]
    for copy, result in zip(copies, results[1:], strict=True):
        copy.CopyFrom(results[0])
        copy.device = result.device
    return [results[0], *copies]
