"""A renderer with no browser, on the real stream, and the things that it can report."""

import asyncio
import gzip
import hashlib

import grpc

from prerender_core.rpc import bearer, open_channel
from protos import render_pb2 as pb
from protos.render_pb2_grpc import RenderStub


def _packed(text):
    body = text.encode()
    digest = hashlib.sha256(body).hexdigest()[:32]
    return {"gzip": gzip.compress(body, mtime=0), "digest": digest, "size": len(body)}


def page(html="<h1>Rendered</h1>", *, markdown=None, headers=(), observations=None, **facts):
    snapshot = pb.Snapshot(
        **_packed(html),
        markdown=markdown and pb.Markdown(**_packed(markdown)),
        headers=[pb.Header(name=name, value=value) for name, value in dict(headers).items()],
        facts=pb.Facts(**{"title": "Shop", "words": len(html.split())} | facts),
    )
    return pb.DeviceResult(snapshot=snapshot, observations=observations, seconds=0.1)


def redirect(location, status=301, *, by_script=False):
    moved = pb.Redirect(status=status, location=location, by_script=by_script)
    return pb.DeviceResult(redirect=moved)


def gone(status=404, *, by_script=False):
    return pb.DeviceResult(gone=pb.Gone(status=status, by_script=by_script))


def failure(reason="timeout", status=0):
    return pb.DeviceResult(failure=pb.Failure(reason=reason, status=status))


def result_for(job, seen=None, **by_device):
    """`seen` stands for every device that `by_device` does not name. None leaves a device out."""
    result = pb.Result(token=job.token)
    for device in job.devices:
        if (outcome := by_device.get(device, seen)) is not None:
            result.devices.add().CopyFrom(outcome)
            result.devices[-1].device = device
    return result


class ScriptedRenderer:
    """With a `script(job, device)`, plain or async, it answers by itself. Otherwise the test takes
    jobs with `next_job` and answers with `finish`."""

    def __init__(self, address, token, *, slots=1, script=None, name="scripted"):
        self.jobs = []
        self.script = script
        self._address, self._token, self._slots, self._name = address, token, slots, name
        self._inbox = asyncio.Queue()
        self._sending = asyncio.Lock()
        self._unsent = []
        self._tasks = set()

    async def __aenter__(self):
        self._channel = open_channel(self._address)
        self._call = RenderStub(self._channel).Work(metadata=bearer(self._token))
        await self.send(hello=pb.Hello(name=self._name))
        assert (await self._call.read()).HasField("welcome")
        await self.offer(self._slots)
        self._spawn(self._listen())
        return self

    async def __aexit__(self, *_):
        await self.crash()

    async def crash(self):
        for task in self._tasks:
            task.cancel()
        await self._channel.close()

    async def send(self, **message):
        async with self._sending:
            await self._call.write(pb.RendererMessage(**message))

    async def offer(self, slots):
        await self.send(offer=pb.Offer(slots=slots))

    async def next_job(self):
        async with asyncio.timeout(30):
            return await self._inbox.get()

    async def finish(self, job, seen=None, **by_device):
        """Results that wait for the stream together share a message, as a real renderer's do."""
        self._unsent.append(result_for(job, seen, **by_device))
        async with self._sending:
            if results := self._unsent:
                self._unsent = []
                await self._call.write(pb.RendererMessage(results=pb.Results(results=results)))

    async def _listen(self):
        try:
            while (message := await self._call.read()) is not grpc.aio.EOF:
                for job in message.jobs.jobs:
                    self.jobs.append(job)
                    if self.script:
                        self._spawn(self._follow_script(job))
                    else:
                        self._inbox.put_nowait(job)
        except grpc.aio.AioRpcError:
            pass  # the control plane went away

    async def _follow_script(self, job):
        seen = {}
        for device in job.devices:
            outcome = self.script(job, device)
            seen[device] = await outcome if asyncio.iscoroutine(outcome) else outcome
        await self.finish(job, **seen)

    def _spawn(self, work):
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
