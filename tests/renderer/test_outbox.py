from protos.render_pb2 import DeviceResult, Offer, RendererMessage, Result, Snapshot
from renderer.outbox import BATCH_BYTES, RendererOutbox


async def next_tokens(outbox):
    return [result.token for result in (await outbox.get()).results.results]


async def test_results_share_a_message_until_it_is_taken_or_full_or_followed():
    outbox = RendererOutbox()
    outbox.put_result(Result(token=1))
    assert await next_tokens(outbox) == [1]
    large = DeviceResult(snapshot=Snapshot(gzip=bytes(BATCH_BYTES // 2)))
    for token in (2, 3):
        outbox.put_result(Result(token=token, devices=[large]))
    outbox.put_result(Result(token=4))
    outbox.put(RendererMessage(offer=Offer(slots=0)))
    outbox.put_result(Result(token=5))
    assert [await next_tokens(outbox) for _ in range(4)] == [[2], [3, 4], [], [5]]
