"""Where alerts are sent, and how soon."""

from typing import Literal

from pydantic import Field, HttpUrl

from prerender_core.settings.values import Duration, SecretUrl, Section, seconds


class AlertSettings(Section):
    webhook: SecretUrl | None = None
    """The URL that alerts are posted to. It is a secret."""
    format: Literal["auto", "slack", "json"] = "auto"
    """The form of a message. `auto` is `slack` for hooks.slack.com, and otherwise `json`."""
    console_url: HttpUrl | None = None
    """The console's address in links, if people do not reach it at `console.listen`."""
    bad_for: Duration = seconds("1m")
    """How long a health check must be bad before that is announced."""
    good_for: Duration = seconds("5m")
    """How long a trouble must be gone before its recovery is announced."""
    finding_urls: int = Field(10, ge=1)
    """How many URLs a kind of finding must reach before it is announced."""
