"""What crawlers are given."""

from typing import Literal

from pydantic import field_validator

from prerender_core.settings.rollout import Rollout
from prerender_core.settings.values import Duration, Many, Section, seconds

Device = Literal["desktop", "mobile", "tablet"]


class DeviceSettings(Section):
    default: Many[Device] = ("desktop", "mobile")
    """The devices that every URL is rendered for."""
    share: Literal["auto", "never"] = "auto"
    """With `auto`, where a template's pages have been the same on every device, most are loaded on
    the first device alone and served to all."""

    @field_validator("default")
    @classmethod
    def _at_least_one(cls, devices: tuple[Device, ...]) -> tuple[Device, ...]:
        if not devices:
            raise ValueError("needs at least one of desktop, mobile and tablet")
        return tuple(dict.fromkeys(devices))

    def serving(self, device: Device) -> Device:
        """The device whose snapshot a crawler on `device` gets."""
        return device if device in self.default else self.default[0]


class ServeSettings(Rollout):
    miss_wait: Duration = seconds("8s")
    """How long a crawler may wait for its render. `0s` never waits."""
    stale_for: Duration = seconds("7d")
    """How long past its freshness a page is still served."""
    check_after: Duration | None = seconds("5m")
    """A page that has not been checked for this long is checked when a crawler asks for it.
    `null` leaves all checking to the probe's passes."""
    check_wait: Duration = seconds("1s")
    """How long that crawler may wait for the check, if the page has offers or its template has
    lately been changing. Other pages are answered at once, and checked afterwards."""
    check_other_hosts: bool = False
    """Let those checks ask hosts that are not the site's own, which may bill by the call."""
    on_miss: Literal["origin", "retry_later", "auto"] = "origin"
    """What a crawler gets while there is no render: the origin's shell, or 503 with Retry-After.
    `auto` gives the 503 only in place of an empty shell, to a crawler that runs no scripts."""
    retry_after: Duration = seconds("1m")
    """What a crawler's 503 asks it to wait, after a miss or a failure of the origin."""
    patch: bool = True
    """Write a changed price or availability into the stored page, where trials have proved that
    this gives what a render would, and serve that until the render."""
    markdown: bool = True
    """Answer a request that prefers `text/markdown` with the page's main content."""
