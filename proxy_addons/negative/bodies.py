"""From whatever encoding the origin chose to the one that is stored, without trusting its size."""

import asyncio
import gzip
import sys
import zlib

import brotli  # type: ignore[import-untyped]

from proxy_addons.negative.admission import Refusal, kept_headers, tokens
from proxy_addons.negative.exchange import MAX_BODY_BYTES, Answer, Reply

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# About a millisecond of compression. Anything longer leaves the event loop.
_INLINE_BYTES = 64 << 10
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


async def answer_from(reply: Reply, confirmed_at: float) -> Answer | Refusal:
    body = _decode(reply)
    if isinstance(body, Refusal):
        return body
    packed = _pack(body) if len(body) <= _INLINE_BYTES else await asyncio.to_thread(_pack, body)
    return Answer(reply.status, kept_headers(reply), packed, len(body), confirmed_at)


def _pack(body: bytes) -> bytes:
    # With no time stamp, equal bodies compress to equal bytes and are stored once.
    return gzip.compress(body, compresslevel=5, mtime=0)


def _decode(reply: Reply) -> bytes | Refusal:
    limit = MAX_BODY_BYTES + 1
    try:
        match tokens(reply, "content-encoding"):
            case [] | ["identity"]:
                body, whole = reply.body, True
            case ["gzip" | "x-gzip" | "deflate"]:
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                body = inflater.decompress(reply.body, limit)
                whole = inflater.eof and not inflater.unused_data
            case ["zstd"]:
                unpacker = zstd.ZstdDecompressor()
                body = unpacker.decompress(reply.body, limit)
                whole = unpacker.eof and not unpacker.unused_data
            case ["br"]:
                decoder = brotli.Decompressor()
                body = decoder.process(reply.body, output_buffer_limit=limit)
                whole = decoder.is_finished()
            case _:
                return Refusal.UNREADABLE
    except (zlib.error, zstd.ZstdError, brotli.error):
        return Refusal.UNREADABLE
    if len(body) > MAX_BODY_BYTES:
        return Refusal.TOO_LARGE
    return body if whole else Refusal.TRUNCATED
