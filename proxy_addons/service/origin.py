"""The service's requests to an origin whose middleware is what sent the crawler here."""

import asyncio
from collections import defaultdict

from prerender_core.origin_client import FETCH_ERRORS, OriginClient
from proxy_addons.policy.messages import Answer, without

MAX_BODY_BYTES = 16 << 20
# A loop that strips our marks shows as requests for one URL that pile up while none of them ends.
MOST_AT_ONCE = 16
STUCK_SECONDS = 2.0

# The client decodes the body, and the listener frames it again.
_FRAMING = frozenset({b"content-encoding", b"content-length", b"transfer-encoding"})


class OriginError(Exception):
    """Its message is the cause, as an exchange takes it. `head` is what arrived before it."""

    def __init__(self, cause: str, head: Answer | None) -> None:
        super().__init__(cause)
        self.head = head


class Origin:
    def __init__(self, client: OriginClient) -> None:
        self._client = client
        self._asking: defaultdict[str, set[asyncio.Future[None]]] = defaultdict(set)

    async def get(self, url: str, headers: dict[str, str], timeout: float) -> Answer:
        while len(others := self._asking[url]) >= MOST_AT_ONCE:
            ended, _ = await asyncio.wait(
                others, timeout=STUCK_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if not ended:
                return Answer(508, [])
        others.add(ours := asyncio.get_running_loop().create_future())
        try:
            return await self._fetch(url, headers, timeout)
        finally:
            ours.set_result(None)
            others.remove(ours)
            if not others:
                del self._asking[url]

    async def _fetch(self, url: str, headers: dict[str, str], timeout: float) -> Answer:
        head, body = None, bytearray()
        try:
            async with self._client.request(url, headers=headers, timeout=timeout) as response:
                head = Answer(response.status, without([*response.raw_headers], _FRAMING))
                while chunk := await response.content.readany():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        raise OriginError("too_large", head)
        except TimeoutError:
            raise OriginError("timeout", head) from None
        except FETCH_ERRORS as error:
            raise OriginError(
                "closed" if head else f"connect: {type(error).__name__}", head
            ) from None
        return head._replace(body=bytes(body))
