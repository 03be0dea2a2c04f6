import re
from functools import cached_property

from pydantic import HttpUrl, SecretStr, field_validator

from prerender_core.settings.values import Period, Section, seconds


class IndexNowSettings(Section):
    key: SecretStr | None = None
    """With a key, pages that change are announced to search engines, and `/KEY.txt` is served."""
    endpoint: HttpUrl = HttpUrl("https://api.indexnow.org/indexnow")
    """Where announcements are sent."""
    interval: Period = seconds("1m")
    """The least time between two batches for one site. It doubles with each refusal."""

    @field_validator("key")
    @classmethod
    def _is_a_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not re.fullmatch("[A-Za-z0-9-]{8,128}", key.get_secret_value()):
            raise ValueError("must be 8 to 128 letters, digits or dashes; try openssl rand -hex 16")
        return key

    @cached_property
    def key_file(self) -> bytes | None:
        """Its path on each site."""
        return f"/{self.key.get_secret_value()}.txt".encode() if self.key else None
