"""An answer of any format: its fields, their checksums, and a copy of it with other values."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any
from zlib import crc32

import lxml.html
import orjson

from prerender_core.inputs.columns import json_checksums
from prerender_core.inputs.data import CODE, WHOLE, Visitor, parse_json, walk_json, walk_script
from prerender_core.inputs.documents import parse_document, walk_document
from prerender_core.inputs.masking import keys_to_mask, masked_digest
from prerender_core.inputs.prices import checksum_of_prices, prices_in
from prerender_core.inputs.react import FLIGHT, walk_flight
from protos.inputs_pb2 import AnswerChecksums

type Headers = Sequence[tuple[str, str]]

MAX_ANSWER_BYTES = 16 << 20
MAX_FIELDS = 2000
OVERFLOW = "(other fields)"
HEADER, COOKIE = "header:", "cookie:"

# What tells a list's items apart whatever their order. Without any of them, their places do.
_ITEM_KEYS = ("id", "sku", "slug", "handle", "name")
# Headers that describe the exchange and not its subject.
_PLUMBING = re.compile(
    r"(?:accept|access-control|content|cross-origin|proxy|cf|cdn|akamai|fastly|surrogate|x-(?:amzn?"
    r"|azure|vercel|nf|nextjs|goog|guploader|envoy|b3|ratelimit|rate-limit|content|xss|fastly))-.*"
    r"|.*(?:cache|trace|timing|-policy|request-?id|correlation|response-time|served-by).*"
    r"|age|allow|alt-svc|connection|date|etag|expires|keep-alive|last-modified|nel|pragma|server"
    r"|report-to|reporting-endpoints|strict-transport-security|transfer-encoding|vary|via"
    r"|retry-after|x-frame-options|x-powered-by|x-runtime|x-timer|ratelimit.*"
)


_is_plumbing = lru_cache(maxsize=1024)(_PLUMBING.fullmatch)


@lru_cache(maxsize=32768)
def field_number(kind: str, name: str) -> int:
    """Return the number by which a field of one kind of input is known."""
    return crc32(f"{kind} {name}".encode())


class ParsedAnswer:
    """An answer to one of a page's requests. Its body is parsed only when a field is asked for."""

    def __init__(
        self, status: int, headers: Iterable[tuple[str, str]], body: bytes, *, is_document: bool
    ) -> None:
        self.status = status
        """0 if the request failed."""
        self.headers: Headers = [
            (name.lower(), value if value.isascii() else value.encode(errors="replace").decode())
            for name, value in headers
        ]
        self.body = body
        self.is_document = is_document
        self._masked_match: int | None = None

    def header(self, name: str) -> str:
        return next((value for found, value in self.headers if found == name), "")

    @cached_property
    def digest(self) -> int:
        return len(self.body) << 32 | crc32(self.body)

    @property
    def is_parsed(self) -> bool:
        return "_summed" in self.__dict__

    @property
    def format(self) -> str:
        return self._summed[0]

    @property
    def fields(self) -> dict[str, list[Any]]:
        """The values of each field of the body. An error's body has none."""
        return self._parsed[1]

    @property
    def checksums(self) -> dict[str, int]:
        return self._summed[1]

    @cached_property
    def header_fields(self) -> dict[str, list[Any]]:
        """The values of the cookies, and of the headers that may say something about the page."""
        fields = defaultdict(list)
        for name, value in self.headers:
            if not _is_plumbing(name) and (found := self._header_field(name, value)):
                fields[found[0]].append(found[1])
        return dict(fields)

    @cached_property
    def header_checksums(self) -> dict[str, int]:
        return {
            name: crc32(orjson.dumps(values))
            for name, values in self.header_fields.items()
            if name not in self.unreadable_cookies
        }

    @cached_property
    def unreadable_cookies(self) -> set[str]:
        """The fields of the cookies that the page's scripts cannot see."""
        return {
            COOKIE + value.partition("=")[0].strip()
            for name, value in self.headers
            if name == "set-cookie" and "httponly" in value.partition(";")[2].lower()
        }

    @cached_property
    def prices(self) -> list[str]:
        """The prices in an HTML answer's text."""
        if self.format != "html":
            return []
        texts = (
            " ".join(map(str, values)) for name, values in self.fields.items() if is_text(name)
        )
        return prices_in(" | ".join(texts))

    def values_of(self, name: str) -> list[Any]:
        fields = self.header_fields if name.startswith((HEADER, COOKIE)) else self.fields
        return fields.get(name, [])

    def checksum_of_holders(self, name: str, prices: Collection[str]) -> int:
        """Return a checksum of which of a list's items have one of these prices in a field."""
        values, item = self.values_of(name), name.rpartition("[]")[0]
        columns = (self.values_of(f"{item}[].{key}") for key in _ITEM_KEYS)
        items = next((ids for ids in columns if len(ids) == len(values)), range(len(values)))
        pairs = zip(map(str, items), map(str, values), strict=True)
        return crc32(orjson.dumps(sorted(pair for pair in pairs if pair[1] in prices)))

    def summary(self, kind: str) -> AnswerChecksums:
        """Return what is stored of this answer, which holds none of its values."""
        etag = self.header("etag")
        is_maskable = (
            self.format == "json" and OVERFLOW not in self.checksums and not self._is_flight
        )
        keys = keys_to_mask(self.checksums) if is_maskable else []
        return AnswerChecksums(
            status=self.status,
            etag=etag if etag.isascii() else "",
            digest=self.digest,
            format=self.format,
            fields=[field_number(kind, name) for name in self.checksums],
            values=self.checksums.values(),
            header_fields={field_number(kind, n): v for n, v in self.header_checksums.items()},
            prices=checksum_of_prices(self.prices),
            masked_keys=keys,
            masked_digest=masked_digest(self.body, keys) if keys else 0,
            masked_fields=[
                field_number(kind, name)
                for name in self.checksums
                if name.rpartition(".")[2] in keys
            ],
        )

    def repeats(self, old: AnswerChecksums) -> bool:
        """Return whether the body is known to give what `old` did, without parsing it."""
        return self._masked_match == old.masked_digest or self.digest == old.digest

    def try_masking(self, old: AnswerChecksums) -> None:
        """Compare the body with `old` but for its masked fields, which must not be watched."""
        if not self.repeats(old) and masked_digest(self.body, old.masked_keys) == old.masked_digest:
            self._masked_match = old.masked_digest

    def rewritten_body(self, visit: Visitor) -> bytes:
        """Return the body with each value replaced by what the visitor returns for it."""
        try:
            return self._walk(visit, rewrite=True)[1]
        except (RecursionError, ValueError, TypeError):
            return self._walk_whole(visit)

    def rewritten_headers(self, visit: Visitor) -> Headers:
        written = []
        for name, value in self.headers:
            if found := self._header_field(name, value):
                new = visit(*found, 0)
                text = "" if new is None else str(new)
                is_cookie = name == "set-cookie"
                value = value.replace(f"={found[1]}", f"={text}", 1) if is_cookie else text
            written.append((name, value))
        return written

    @property
    def _is_flight(self) -> bool:
        return not self.is_document and "x-component" in self.header("content-type").lower()

    @cached_property
    def _summed(self) -> tuple[str, dict[str, int]]:
        """The format, and the checksum of each field."""
        try:
            documents = self._json_documents() if 200 <= self.status < 300 else None
            summed = None if documents is None else ("json", json_checksums(documents))
        except (RecursionError, TypeError):
            summed = None
        if summed is None:
            found, values, places = self._parsed
            summed = found, {name: _checksum(name, values[name], places[name]) for name in values}
        if len(checksums := summed[1]) > MAX_FIELDS:
            rest = [(name, checksums.pop(name)) for name in sorted(checksums)[MAX_FIELDS:]]
            checksums[OVERFLOW] = crc32(orjson.dumps(rest))
        return summed

    @cached_property
    def _parsed(self) -> tuple[str, dict[str, list[Any]], dict[str, list[int]]]:
        """The format, and each field's values and their places."""
        values: defaultdict[str, list[Any]] = defaultdict(list)
        places: defaultdict[str, list[int]] = defaultdict(list)

        def collect(name: str, value: Any, place: int) -> Any:
            values[name].append(value)
            places[name].append(place)
            return value

        if not 200 <= self.status < 300:
            return "text", {}, {}
        try:
            found, _ = self._walk(collect, rewrite=False)
        except (RecursionError, ValueError, TypeError):
            # What cannot be taken apart is watched as a whole.
            values.clear()
            places.clear()
            found, _ = "text", self._walk_whole(collect)
        return found, dict(values), places

    def _json_documents(self) -> list[Any] | None:
        """Parse the body as JSON, or as a JSON document on each line."""
        if self.is_document or self._is_flight:
            return None
        try:
            return [orjson.loads(self.body)]
        except orjson.JSONDecodeError:
            lines = self.body.splitlines() if b"}\n{" in self.body else []
        parsed = list(map(parse_json, lines))
        return parsed if parsed and None not in parsed else None

    def _walk(self, visit: Visitor, *, rewrite: bool) -> tuple[str, bytes]:
        body, content_type = self.body, self.header("content-type").lower()
        if self._is_flight:
            return "json", walk_flight(body, visit)
        if (parsed := self._json_documents()) is not None:
            walked = [walk_json(data, "", visit, index) for index, data in enumerate(parsed)]
            ending = b"\n" if body.endswith(b"\n") else b""
            return "json", b"\n".join(map(orjson.dumps, walked)) + ending if rewrite else body
        text, encoding = _decoded(body)
        if "script" in content_type:
            return "text", walk_script(text, "", visit).encode(encoding, "replace")
        if "html" not in content_type:
            return "text", self._walk_whole(visit)
        walk_document(page := parse_document(text), visit)
        if rewrite:
            text = lxml.html.tostring(page.getroottree(), encoding="unicode")
            return "html", text.encode(encoding, "xmlcharrefreplace")
        return "html", body

    def _walk_whole(self, visit: Visitor) -> bytes:
        text, encoding = _decoded(self.body)
        return str(visit(WHOLE, text, 0) or "").encode(encoding, "replace") if text else b""

    def _header_field(self, name: str, value: str) -> tuple[str, str] | None:
        if name == "set-cookie":
            cookie, _, content = value.partition(";")[0].partition("=")
            return COOKIE + cookie.strip(), content.strip()
        if self.is_document:  # a script cannot read its document's headers
            is_canonical = name == "link" and "canonical" in value
            is_field = is_canonical or name in ("x-robots-tag", "location")
        else:
            is_field = not _is_plumbing(name)
        return (HEADER + name, value) if is_field else None


def is_text(name: str) -> bool:
    """Return whether a document's field holds an element's text, as opposed to data or markup."""
    return "@" not in name and not name.startswith(("script", FLIGHT, "json-ld", "("))


def _checksum(name: str, values: list[Any], places: list[int]) -> int:
    if name == CODE:
        return crc32(orjson.dumps(sorted(set(values))))
    if any(places):
        # By place, so that the order of an object's keys does not count and that of a list does.
        values = sorted(zip(places, values, strict=True), key=lambda pair: pair[0])
    return crc32(orjson.dumps(values))


def _decoded(body: bytes) -> tuple[str, str]:
    """Latin-1 stands in for any other encoding, because it keeps every byte."""
    try:
        return body.decode(), "utf-8"
    except UnicodeDecodeError:
        return body.decode("latin-1"), "latin-1"
