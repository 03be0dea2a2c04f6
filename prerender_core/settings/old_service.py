"""The rendering service that a site is moving from."""

from typing import Literal, Self

from pydantic import model_validator

from prerender_core.settings.values import HeaderSecret, Period, SecretUrl, Section, seconds


class OldServiceSettings(Section):
    url: SecretUrl | None = None
    """Its address, as the middleware had it. It answers in the modes `shadow` and `off`."""
    protocol: Literal["prerender", "rendertron"] = "prerender"
    """`prerender` is also for Prerender.io."""
    token: HeaderSecret | None = None
    """What it expects in `X-Prerender-Token`."""
    misses: bool = False
    """Also ask it for a page that we could not render in time."""
    timeout: Period = seconds("20s")
    """How long a crawler waits for it, before the origin answers instead."""

    @model_validator(mode="after")
    def _check_it_is_named(self) -> Self:
        if self.url is None and (self.token or self.misses):
            raise ValueError("needs a url, such as https://service.prerender.io")
        return self
