import asyncio
import inspect
import time


async def eventually(condition, timeout=30):
    """Poll `condition`, plain or async, until it is truthy, and return that value."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"still {value!r} after {timeout}s")
        await asyncio.sleep(0.01)
