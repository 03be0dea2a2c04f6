import asyncio
from contextlib import aclosing

from protos.service_pb2 import Picture, Shot
from tests.kit.waiting import eventually


async def test_screenshots_and_renders_share_the_rate(start_control, clock):
    control = await start_control(render={"max_per_second": 0.1})
    await control.visit("/a", "/b")
    screenshots, began, taken_after = control.plane.screenshots, clock.now(), []

    async def pictures():
        while True:
            taken_after.append(clock.now() - began)
            yield Picture(image=b"png")

    async def camera():
        async with aclosing(screenshots.shots_for(pictures())) as shots:
            async for _ in shots:
                pass

    working = asyncio.create_task(camera())
    await eventually(lambda: screenshots.cameras)
    await screenshots.take(Shot())
    assert await control.claim() == []
    clock.advance(10)
    assert len(await control.claim()) == 1

    second = asyncio.create_task(screenshots.take(Shot()))
    await eventually(lambda: clock.advance(1) or second.done())
    working.cancel()
    assert taken_after[0] == 0
    assert taken_after[1] >= 20
