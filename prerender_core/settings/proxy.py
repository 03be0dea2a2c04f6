"""The proxy's listener."""

from pydantic import PositiveInt

from prerender_core.settings.values import Address, AddressSetting, Section


class ProxySettings(Section):
    listen: AddressSetting = Address("127.0.0.1", 8080)
    """Where people and crawlers connect."""
    workers: PositiveInt = 1
    """How many processes share that port."""
