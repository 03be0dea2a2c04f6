from typing import NamedTuple

type Headers = list[tuple[bytes, bytes]]


class Request:
    """A request's head, as the client sent it."""

    __slots__ = ("fields", "headers", "method", "peer", "secure", "target", "version")

    def __init__(
        self, method: str, target: bytes, version: str, headers: Headers, peer: str, secure: bool
    ) -> None:
        self.method = method
        self.target = target
        self.version = version
        self.headers = headers
        self.peer = peer
        self.secure = secure
        self.fields = by_name(headers)


class Answer(NamedTuple):
    """A whole response of our own."""

    status: int
    headers: Headers
    body: bytes = b""


def by_name(headers: Headers) -> dict[bytes, bytes]:
    """Values by lower-case name. Repeats are joined, so that none can hide behind another."""
    fields = {name.lower(): value for name, value in headers}
    if len(fields) < len(headers):
        values: dict[bytes, list[bytes]] = {}
        for name, value in headers:
            values.setdefault(name.lower(), []).append(value)
        return {name: b", ".join(repeats) for name, repeats in values.items()}
    return fields


def tokens(value: bytes) -> list[bytes]:
    return [token.strip() for token in value.lower().split(b",")]


def without(headers: Headers, names: frozenset[bytes]) -> Headers:
    return [header for header in headers if header[0].lower() not in names]
