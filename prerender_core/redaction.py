"""URLs and messages without the keys and tokens that pages put in their requests."""

import re

HIDDEN = "REDACTED"

_SECRET_NAME = re.compile(
    r"key|token|secret|passw|pwd|auth(?!or)|authoriz|(?<![a-z])sig(?:n|$|[^a-z])|signature"
    r"|hmac|credential|session|jwt|nonce|csrf|xsrf|^(?:sid|code|k|t)$",
    re.IGNORECASE,
)
_URL = re.compile(r"\b(?:https?|wss?)://[^\s\"'<>]+")
_USER_INFO = re.compile(r"(?<=://)[^/?#@]*@")
_PARAMETER = re.compile(r"([?&;])([^=?&;#]*)=([^&#]*)")
_WORD = re.compile(r"[\w+=~-]{16,}")
_LONG_RUN = re.compile(r"[A-Za-z\d]{16}.*")
_JSON_MEMBER = re.compile(r"((?:\"|%22)([\w-]+)(?:\"|%22)(?::|%3A)(?:\"|%22)).*?(?=\"|%22)", re.I)


def is_secret_name(name: str) -> bool:
    """Return whether a header, a parameter or a field is named like a credential."""
    return _SECRET_NAME.search(name) is not None


def redact_url(url: str) -> str:
    """Hide a URL's password, its parameters that are named like credentials, and random words."""
    url = _PARAMETER.sub(_redact_parameter, _USER_INFO.sub(f"{HIDDEN}@", url))
    path_at = (url + "/").find("/", url.find("//") + 2)
    return url[:path_at] + _WORD.sub(_redact_word, url[path_at:])


def redact_text(text: str) -> str:
    """Redact each URL in a message."""
    return _URL.sub(_redact_found_url, text) if "://" in text else text


def _redact_found_url(found: re.Match[str]) -> str:
    url = found[0].rstrip(":;,.)")
    return redact_url(url) + found[0][len(url) :]


def _redact_parameter(found: re.Match[str]) -> str:
    separator, name, value = found.groups()
    if value and is_secret_name(name):
        return f"{separator}{name}={HIDDEN}"
    # GraphQL over GET puts its variables in the query, as JSON.
    value = _JSON_MEMBER.sub(lambda m: m[1] + HIDDEN if is_secret_name(m[2]) else m[0], value)
    return f"{separator}{name}={value}"


def _redact_word(found: re.Match[str]) -> str:
    name, equals, value = found[0].partition("=")
    if equals and value.strip("=") and not _is_random(name):
        return f"{name}={HIDDEN}" if _is_random(value) else found[0]
    return HIDDEN if _is_random(found[0]) else found[0]


def _is_random(word: str) -> bool:
    run = _LONG_RUN.search(word)
    return bool(run and re.search(r"\d", run[0]) and re.search("[A-Za-z]", run[0]))
