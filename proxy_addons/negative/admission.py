"""Which of the origin's answers may be kept, and who may be given one."""

from enum import StrEnum

from prerender_core.freshness import Reading
from prerender_core.settings.negative import NegativeSettings
from proxy_addons.negative.exchange import MAX_BODY_BYTES, Question, Reply

EVERY_DEVICE = "*"

_DEVICE_HEADERS = ("user-agent", "sec-ch-ua", "device", "mobile", "tablet")
# What describes the body or protects its reader. The rest belongs to one exchange.
_KEPT_HEADERS = frozenset(
    {
        "content-language",
        "content-security-policy",
        "content-type",
        "referrer-policy",
        "strict-transport-security",
        "x-content-type-options",
        "x-frame-options",
        "x-robots-tag",
    }
)


class Refusal(StrEnum):
    """Why a 404 or 410 was not stored."""

    LISTED = "listed"
    CREDENTIALS = "credentials"
    DROPPED_PARAMETER = "dropped_parameter"
    SET_COOKIE = "set_cookie"
    PRIVATE = "private"
    TOO_LARGE = "too_large"
    TRUNCATED = "truncated"
    UNREADABLE = "unreadable"
    LATE = "late"


def refusal(question: Question, reply: Reply) -> Refusal | None:
    if question.reading.listed:
        return Refusal.LISTED
    if question.credentials:
        return Refusal.CREDENTIALS
    if question.location.dropped_parameters:
        # The parameter may be what the origin could not find.
        return Refusal.DROPPED_PARAMETER
    if any(name.lower() == "set-cookie" for name, _ in reply.headers):
        return Refusal.SET_COOKIE
    if {"private", "no-store"} & {*tokens(reply, "cache-control")} or "*" in tokens(reply, "vary"):
        return Refusal.PRIVATE
    if len(reply.body) > MAX_BODY_BYTES:
        return Refusal.TOO_LARGE
    return None if reply.complete else Refusal.TRUNCATED


def may_answer(question: Question, confirmed_at: float, policy: NegativeSettings) -> bool:
    """Whether this request may have an entry confirmed at that time, whatever its age."""
    reading = question.reading
    return (
        not reading.listed
        and reading.page is None
        and confirmed_at > _overruled_at(reading)
        and question.crawler.lower() not in policy.exclude_crawlers
    )


def audience(reply: Reply, device: str) -> str:
    """The device that a reply is good for, or EVERY_DEVICE."""
    varies = any(word in name for name in tokens(reply, "vary") for word in _DEVICE_HEADERS)
    return device if varies else EVERY_DEVICE


def kept_headers(reply: Reply) -> str:
    return "\n".join(
        f"{name}: {value}"
        for name, value in reply.headers
        if name.lower() in _KEPT_HEADERS and value.isascii() and value.isprintable()
    )


def tokens(reply: Reply, header: str) -> list[str]:
    """The members of a comma-separated header, in lower case and without their arguments."""
    values = ",".join(value for name, value in reply.headers if name.lower() == header)
    members = (member.partition("=")[0].strip() for member in values.lower().split(","))
    return [member for member in members if member]


def _overruled_at(reading: Reading) -> float:
    # A verdict comes from a render, for which the origin must have answered 200.
    rendered_at = reading.verdict.verified_at if reading.verdict else 0.0
    return max(reading.purged_at, reading.invalidated_at, rendered_at)
