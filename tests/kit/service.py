"""The service listener of a real proxy, with a control plane and a scripted renderer behind it."""

import asyncio
import json
from contextlib import AsyncExitStack, closing

from tests.kit.control import SITE, Control, merged
from tests.kit.proxy import GOOGLEBOT, Proxy, Wire
from tests.kit.renderer import page

SERVICE_TOKEN = "sesame"


def naming_the_job(job, device):
    return page(f"<p>{device} {job.url}</p>", markdown=f"# {job.url}\n")


async def ask_at(port, target, method="GET", *, agent=GOOGLEBOT, **options):
    with closing(Wire(*await asyncio.open_connection("127.0.0.1", port))) as wire:
        return await wire.ask(target, method, agent=agent, **options)


class Service:
    def __init__(self, clock, **tree):
        self._clock = clock
        defaults = {"site": SITE, "service": {"listen": "127.0.0.1:0"}}
        self._tree = merged(defaults | {"serve": {"miss_wait": "30s"}}, tree)

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            self.control = await stack.enter_async_context(Control(self._clock, **self._tree))
            self.proxy = await stack.enter_async_context(Proxy(self._clock, self.control.tree))
            self.renderer = await self.control.renderer(script=naming_the_job, slots=4)
            self._stack = stack.pop_all()
        self.port = self.proxy.worker.service_address.port
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def ask(self, target, method="GET", **options):
        return await ask_at(self.port, target, method, **{"host": "service.test"} | options)

    async def post(self, target, token=SERVICE_TOKEN, **fields):
        body = json.dumps({"prerenderToken": token} | fields).encode()
        return await self.ask(target, "POST", body=body, agent="curl")
