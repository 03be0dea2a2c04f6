"""Which of the origin's and the page's headers are served with a snapshot, and in what form."""

import re
from collections.abc import Iterable, Iterator

# These describe the content. None can set state in a client, or change framing or caching.
CONTENT_HEADERS = ("Content-Language", "Link", "X-Robots-Tag")
# These are taken from the origin alone, never from a page's meta tags.
SECURITY_HEADERS = (
    "Content-Security-Policy",
    "Cross-Origin-Embedder-Policy",
    "Cross-Origin-Opener-Policy",
    "Cross-Origin-Resource-Policy",
    "Permissions-Policy",
    "Referrer-Policy",
    "Strict-Transport-Security",
    "X-Content-Type-Options",
    "X-Frame-Options",
    "X-Permitted-Cross-Domain-Policies",
    "X-Xss-Protection",
)
MAX_HEADER_LENGTH = 4096
MAX_HEADERS = 32

type Headers = list[tuple[str, str]]

_LINK = re.compile(r'<[^>]*>(?:"[^"]*"|[^,"])*')
_RELATION = re.compile(r';\s*rel\s*=\s*("[^"]*"|[^;\s]*)', re.IGNORECASE)
# These speed up the app's own start, which a snapshot has no use for.
_RESOURCE_HINTS = frozenset({"preload", "modulepreload", "prefetch"})
# A browser ignores 'unsafe-inline' beside a nonce or a hash.
_OVERRIDING_SOURCES = ("'nonce-", "'sha", "'none'")
_NONCE = re.compile(r"\s*'nonce-[^']*'", re.IGNORECASE)


def safe_headers(headers: Iterable[tuple[str, str]]) -> Headers:
    """Return the headers that describe the content, without repeats or resource hints."""
    return _fit(_without_hints(_named(headers, CONTENT_HEADERS)))


def security_headers(headers: Iterable[tuple[str, str]], html: bytes) -> Headers:
    """Return the origin's security headers, with a content policy that lets `html` be shown."""
    return _fit(
        (name, _policy_for(value, html) if name == "Content-Security-Policy" else value)
        for name, value in _named(headers, SECURITY_HEADERS)
    )


def _named(headers: Iterable[tuple[str, str]], names: tuple[str, ...]) -> Headers:
    return [(name.title(), value) for name, value in headers if name.title() in names]


def _fit(headers: Iterable[tuple[str, str]]) -> Headers:
    kept = [
        (name, value)
        for name, value in headers
        if 0 < len(value) <= MAX_HEADER_LENGTH and value.isascii() and value.isprintable()
    ]
    return list(dict.fromkeys(kept))[:MAX_HEADERS]


def _without_hints(headers: Headers) -> Iterator[tuple[str, str]]:
    """Drop the resource hints from each Link header, and split one that is then too long."""
    for name, value in headers:
        if name != "Link":
            yield name, value
            continue
        line = ""
        for link in map(str.strip, _LINK.findall(value)):
            relation = _RELATION.search(link.partition(">")[2])
            relations = relation[1].strip('"').lower().split() if relation else []
            if _RESOURCE_HINTS.intersection(relations):
                continue
            if len(line) + len(link) + 2 > MAX_HEADER_LENGTH:
                yield name, line
                line = ""
            line += f", {link}" if line else link
        yield name, line


def _policy_for(policies: str, html: bytes) -> str:
    """Adapt a Content-Security-Policy to a snapshot, which has its styles inline and no nonces.

    What the policy says of scripts, frames and everything else is never loosened.
    """
    needs = {}
    if b"<style" in html or b' style="' in html:
        needs = dict.fromkeys(("style-src", "style-src-elem", "style-src-attr"), "'unsafe-inline'")
    if b"background-image:url(data:" in html:
        needs["img-src"] = "data:"
    return ",".join(_adapted(policy, needs) for policy in policies.split(","))


def _adapted(policy: str, needs: dict[str, str]) -> str:
    directives: dict[str, list[str]] = {}
    for name, *sources in filter(None, map(str.split, policy.split(";"))):
        directives.setdefault(name.lower(), sources)
    given = dict(directives)
    for name, source in needs.items():
        fallback = given.get("default-src") if name in ("style-src", "img-src") else None
        if (allowed := given.get(name, fallback)) is not None:
            kept = [it for it in allowed if not it.lower().startswith(_OVERRIDING_SOURCES)]
            if kept != allowed or source not in kept:
                directives[name] = list(dict.fromkeys([*kept, source]))
    if directives == given and not _NONCE.search(policy):
        return policy
    # A nonce must not be served twice. Without it, 'unsafe-inline' would come into force.
    for name, sources in directives.items():
        if any(map(_NONCE.match, sources)):
            kept = [it for it in sources if not _NONCE.match(it) and it != "'unsafe-inline'"]
            directives[name] = kept or ["'none'"]
    return "; ".join(" ".join([name, *sources]) for name, sources in directives.items())
