import asyncio

from control.db.batching import Batcher


class InstantStore:
    async def write(self, work, *arguments):
        return work(None, *arguments)


async def test_items_that_keep_arriving_share_a_commit_up_to_the_limit():
    batcher = Batcher(InstantStore(), lambda _, items: [len(items)] * len(items), most=4)
    outcomes = []
    for item in range(6):
        outcomes.append(batcher.submit(item))
        await asyncio.sleep(0)
    assert await asyncio.gather(*outcomes) == [4, 4, 4, 4, 2, 2]
