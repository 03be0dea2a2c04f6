"""Recognises a link that is private because it carries a credential, such as a reset token.

Rendering such a link would use it up, and storing the page would outlive its revocation. Ordinary
ids, UUIDs and slugs must not be taken for credentials, so most evidence comes from names: that of
a parameter, or that of a path segment before the value.
"""

import base64
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise
from urllib.parse import unquote

from prerender_core.redaction import HIDDEN

# Names are compared in lower case and without punctuation. Any value of these is a credential.
_SECRET_NAME = re.compile(
    r"(?<!page)(?<!next)(?<!continuation)token$|secret$|passw(?:or)?d$|^pwd$|^otp$|jwt$|hmac$"
    r"|credential$|(?:api|access|auth|activation|confirmation|login|reset|secret|session)key$"
    r"|(?:auth|activation|confirmation|login|oob|reset|verification)code$|sess(?:ion)?id$"
    r"|^samlresponse$|^tokenhash$"
)
# These also have everyday uses, so the value has to look random, or the path has to agree.
_DOUBTFUL_NAME = re.compile(
    r"^(?:auth|code|confirm|invit(?:e|ation)|k|key|magic|nonce|reset|session|sid|sig|t|ticket"
    r"|verify)$|signature$"
)
_ACTIONS = (
    "activat(?:e|ion)|auth|authori[sz]e|callback|confirm(?:ation)?|invit(?:e|ation)|login|magic"
    "|password|recover[y]?|reset|signin|token|unlock|unsubscribe|verif(?:y|ication)"
)
_FILLERS = "accept|account|change|email|forgot|link|new|set|user"
_WORD = rf"(?:{_ACTIONS}|{_FILLERS}|sign-in|log-in)s?"
# A segment such as `reset-password`, but not a slug such as `how-to-reset-your-router`.
_ACTION_SEGMENT = re.compile(
    rf"(?=.*(?:{_ACTIONS}|sign-in|log-in)){_WORD}(?:[-_]?{_WORD}){{0,3}}(?:\.\w{{3,4}})?", re.I
)
_JWT = re.compile(r"eyJ[\w-]{8,}\.[\w-]{8,}\.")
_TOKEN_ALPHABET = re.compile(r"[\w.~=+:$-]+", re.ASCII)
_PLAIN_WORD = re.compile(r"(?:[A-Z]?[a-z]+(?:[A-Z][a-z]+)*|[A-Z]+)\d{0,4}|\d{0,5}[a-zA-Z]{0,3}")
_PIECE = re.compile(r"([/?&;#]!?)([^/?&;#]*)")
# Nearly every path fails this quick test, and is then known to be public.
_is_worth_reading = re.compile(
    rf"[?;#A-Z]|[/_-](?:{_ACTIONS}|sign-in|log-in|(?:{_FILLERS})[a-z])"
).search

_SHORTEST_CODE = 6
_SHORTEST_KEY = 16
_SHORTEST_UNNAMED = 32


def has_credential(target: str, public_parameters: Collection[str] = ()) -> bool:
    """Say whether a path and query carry something like a credential."""
    return bool(_is_worth_reading(target) and _find_credentials(target, public_parameters))


def without_credentials(target: str) -> str:
    """Replace each credential in a path and query with a placeholder."""
    if _is_worth_reading(target):
        for start, end in reversed(_find_credentials(target, ())):
            target = target[:start] + HIDDEN + target[end:]
    return target


def _find_credentials(target: str, public_parameters: Collection[str]) -> list[tuple[int, int]]:
    found, follows_action = [], False
    for piece in _PIECE.finditer(target):
        separator, text = piece.groups()
        if separator in "?&;" and "=" in text:
            name, _, value = text.partition("=")
            is_secret = name not in public_parameters and _is_secret_parameter(
                name, unquote(value), follows_action
            )
        else:
            value = text
            is_secret = _is_secret_segment(unquote(text), follows_action)
            follows_action = follows_action or _ACTION_SEGMENT.fullmatch(text) is not None
        if is_secret:
            found.append((piece.end() - len(value), piece.end()))
    return found


def _is_secret_parameter(name: str, value: str, follows_action: bool) -> bool:
    name = re.sub(r"[^a-z]", "", unquote(name).lower())
    if value and _SECRET_NAME.search(name):
        return True
    value = value.replace("/", "+")  # as in standard base64
    if value and _DOUBTFUL_NAME.search(name):
        return follows_action or _is_opaque(value, _SHORTEST_KEY)
    return bool(_JWT.search(value)) or (follows_action and _is_opaque(value, _SHORTEST_KEY))


def _is_secret_segment(text: str, follows_action: bool) -> bool:
    if _JWT.search(text) or (follows_action and _is_opaque(text, _SHORTEST_CODE)):
        return True
    # With no name to go by, only a long and random mix of cases is enough. Hashes and UUIDs have
    # one case, and an id that is base64 for some text is not random.
    is_mixed = text != text.lower() and text != text.upper()
    if not (is_mixed and _is_opaque(text, _SHORTEST_UNNAMED)):
        return False
    kinds = [(c.isdigit(), c.isupper()) for c in text if c.isalnum()]
    changes = sum(before != after for before, after in pairwise(kinds))
    is_hex = re.fullmatch(r"[0-9A-Fa-f-]+", text)
    return changes > 0.4 * len(text) and not is_hex and not _encodes_text(text)


def _is_opaque(value: str, shortest: int) -> bool:
    """Say whether a value is long enough, and is neither made of words nor a `0x` address."""
    if len(value) < shortest or value.startswith("0x") or not _TOKEN_ALPHABET.fullmatch(value):
        return False
    odd = sum(len(part) for part in re.split(r"[-_.+]", value) if not _PLAIN_WORD.fullmatch(part))
    return odd >= len(value) / 3


def _encodes_text(value: str) -> bool:
    with suppress(ValueError):
        return base64.urlsafe_b64decode(value + "==").decode("ascii").isprintable()
    return False
