"""One proxy process, put together."""

import gc
import socket
from contextlib import AsyncExitStack
from typing import Self

import structlog
from mitmproxy.proxy.mode_specs import ReverseMode

from prerender_core.clock import SYSTEM_CLOCK, Clock
from prerender_core.errors import OperatorError
from prerender_core.listening import listen_on
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import Address
from prerender_core.telemetry.meters import Meters
from proxy_addons.addons.chain import ExpressLane, chain
from proxy_addons.mitm.driver import LayerDriver
from proxy_addons.mitm.master import hooks_of, load_script, new_master, running
from proxy_addons.policy.access_log import AccessLog
from proxy_addons.policy.router import open_router
from proxy_addons.server.listener import Listener
from proxy_addons.service.listener import serving_service

# With Python's 2,000, every batch of requests would start a collection that finds nothing.
ALLOCATIONS_PER_COLLECTION = 20_000

log = structlog.get_logger()


class ProxyWorker:
    """One proxy process. Entering returns once it is serving, and leaving drains it."""

    address: Address
    service_address: Address | None = None

    def __init__(
        self,
        settings: LiveSettings,
        *,
        token: str,
        clock: Clock = SYSTEM_CLOCK,
        listener: socket.socket | None = None,
        service_listener: socket.socket | None = None,
    ) -> None:
        self._settings = settings
        self._token = token
        self._clock = clock
        self._inherited = listener
        self._inherited_service = service_listener
        self.meters = Meters()

    async def __aenter__(self) -> Self:
        settings = self._settings.current
        if not settings.served.all:
            raise OperatorError("there is no site to serve; pass --origin URL")
        gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
        async with AsyncExitStack() as stack:
            port = stack.enter_context(
                _own_port(self._inherited, settings.proxy.listen, "--listen")
            )
            self.address = Address(*port.getsockname()[:2])
            access_log = AccessLog(self._settings, self.meters)
            opening = open_router(self._settings, self._token, self._clock, access_log)
            self.policy = router = await stack.enter_async_context(opening)

            master = new_master()
            master.options.update(keep_host_header=True)
            theirs = [load_script(path) for path in settings.proxy.addons]
            hooks = set(hooks_of(theirs))
            lane = ExpressLane(self._settings, router, hooks)
            addons = [*chain(router, theirs, hooks), lane]
            await stack.enter_async_context(running(master, addons))
            # A script may have added further addons as it loaded.
            hooks |= hooks_of(addon for addon in master.addons.chain if addon not in addons)

            mode = ReverseMode.parse(f"reverse:{settings.served.all[0].origin.text}")

            def driver(listener: Listener) -> LayerDriver:
                return LayerDriver(listener, master, mode, hooks, lane.open)

            await stack.enter_async_context(Listener(self._settings, port, driver, router.refuse))
            if settings.service.listen:
                port = _own_port(self._inherited_service, settings.service.listen, "service.listen")
                service = serving_service(self._settings, router, access_log, port, self._token)
                self.service_address = await stack.enter_async_context(service)
            stack.callback(setattr, router, "is_draining", True)
            self._stack = stack.pop_all()
        if settings.proxy.express_lane and not lane.is_open:
            log.info("express_lane_off", reason="an addon has HTTP hooks")
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()


def _own_port(inherited: socket.socket | None, address: Address, flag: str) -> socket.socket:
    if inherited is None:
        return listen_on(address, flag)
    # `dup` sets the port to this object's mode in every process that has it, and a worker that
    # is already serving would then block in `accept`.
    inherited.setblocking(False)
    # A copy, so that closing ours leaves the port, and its queue, to the other workers.
    return inherited.dup()
