from collections.abc import Callable

from prerender_core.settings.schema import Settings


class LiveSettings:
    """The settings in force in this process. Read `current` at each use rather than keeping it."""

    def __init__(self, settings: Settings) -> None:
        self.current = settings
        self._listeners: list[Callable[[Settings], None]] = []

    def on_change(self, listener: Callable[[Settings], None]) -> None:
        """For what has to be rebuilt or re-armed, not merely read again."""
        self._listeners.append(listener)

    def replace(self, settings: Settings) -> None:
        self.current = settings
        for listener in self._listeners:
            listener(settings)
