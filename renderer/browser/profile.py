"""What a tab is set up with. A tab is reused only for renders with an equal profile."""

from typing import Any, NamedTuple, Self

from prerender_core.egress import USER_AGENT_MARK
from prerender_core.settings.pages import PageSettings


class Screen(NamedTuple):
    width: int
    height: int
    platform: str
    product: str
    is_touch: bool
    pixel_ratio: float = 1


SCREENS = {
    "desktop": Screen(1440, 900, "X11; Linux x86_64", "Safari", is_touch=False),
    "mobile": Screen(
        412, 915, "Linux; Android 10; K", "Mobile Safari", is_touch=True, pixel_ratio=2.625
    ),
    "tablet": Screen(820, 1180, "Linux; Android 10; K", "Safari", is_touch=True, pixel_ratio=2),
}


class Profile(NamedTuple):
    site: str
    device: str
    language: str
    timezone: str
    local_storage: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, site: str, device: str, page: PageSettings) -> Self:
        stored = tuple(page.local_storage.items())
        return cls(site, device, page.language or "en-US", page.timezone or "UTC", stored)

    def context_options(self, browser_version: str) -> dict[str, Any]:
        screen = SCREENS[self.device]
        chrome = f"Chrome/{browser_version.partition('.')[0]}.0.0.0"
        return {
            "no_viewport": True,
            "has_touch": screen.is_touch,
            "user_agent": f"Mozilla/5.0 ({screen.platform}) AppleWebKit/537.36 (KHTML, like Gecko) "
            f"{chrome} {screen.product}/537.36{USER_AGENT_MARK}",
            "locale": self.language,
            "timezone_id": self.timezone,
        }

    def metrics(self, *, pictures: bool) -> dict[str, Any]:
        """Return the screen to emulate. Without `pictures`, it is painted as a thumbnail."""
        screen = SCREENS[self.device]
        return {
            "width": screen.width,
            "height": screen.height,
            "screenWidth": screen.width,
            "screenHeight": screen.height,
            "mobile": screen.is_touch,
            # A screenshot has one pixel for each that its caller asked for.
            "deviceScaleFactor": 1 if pictures else screen.pixel_ratio,
            "screenOrientation": {
                "type": "portraitPrimary" if screen.is_touch else "landscapePrimary",
                "angle": 0,
            },
        } | ({} if pictures else {"scale": 0.05, "dontSetVisibleSize": True})
