"""A page's template, and the traits that set the page apart within it.

A template is the pages that run the same code over the same kinds of input. One bundle can still
show different fields on two of them, as `product.on_sale ? product.sale_price : product.price`
does. So a page also has traits, and experiments speak only for pages whose traits they have met.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any
from zlib import crc32

from prerender_core.inputs.answers import ParsedAnswer
from prerender_core.inputs.data import INLINE_CODE, LENGTH
from prerender_core.inputs.prices import is_price_name
from prerender_core.inputs.react import FLIGHT
from prerender_core.inputs.requests import PageRequest
from renderer.inputs.content import SnapshotContent
from renderer.inputs.repeating import operation_name

_DIGIT = re.compile(r"\d")
_API_VERSION = re.compile(r"v\d{1,2}")
# Any word of three letters or more, unless it is the key of an object.
_CODE_WORD = re.compile(r"[{,]\s*[\"']?[\w$]+[\"']?\s*:|([A-Za-z_$][\w$]{2,})")
_DISCRIMINATOR = re.compile(
    r"(?:kind|type|typename|mode|layout|template|variant|status|state|availability|currency)$", re.I
)


def kind_of(request: PageRequest, parameters: Collection[str]) -> str:
    """Describe a request without what varies between pages, as `shop.example/api/products/*`.

    `parameters` are words that are known to vary: those of the page's URL, and of earlier answers.
    """
    host, *segments = request.url.partition("?")[0].split("/")[2:]
    shape = "/".join("*" if _varies(segment, parameters) else segment for segment in segments)
    return f"{host}/{shape[:300]} {operation_name(request)}".strip()


def _varies(segment: str, parameters: Collection[str]) -> bool:
    has_digit = _DIGIT.search(segment) and not _API_VERSION.fullmatch(segment)
    return bool(has_digit) or segment in parameters or segment.partition(".")[0] in parameters


def section_of(page_url: str, requested: Iterable[str]) -> str:
    """Return the first segment of a page's path, by which a router usually picks its component.

    A segment that the page passes on to its API, such as a category, is a parameter instead.
    """
    first, *rest = page_url.partition("?")[0].strip("/").split("/")[3:] or [""]
    is_passed_on = any(first in re.split(r"[/?&=]", url)[3:] for url in requested)
    return "" if not rest or is_passed_on or _DIGIT.search(first) else first


def template_of(
    section: str, document: ParsedAnswer, scripts: Iterable[int], kinds: Iterable[str]
) -> int:
    words = {word for code in document.values_of(INLINE_CODE) for word in _CODE_WORD.findall(code)}
    identity = repr((section, sorted(words), sorted(set(scripts)), sorted(set(kinds))))
    return int.from_bytes(blake2b(identity.encode(), digest_size=8).digest())


def traits_of(
    content: SnapshotContent, inputs: Iterable[tuple[str, ParsedAnswer, Collection[str]]]
) -> list[int]:
    """Take each input's kind, its answer, and the names of its fields that the snapshot quotes."""
    # An element without a class, such as `em`, comes from a page's text more than from its code.
    traits = {name for name in content.elements if "." in name}
    # Unless it has a price, which may be worked out from one that a patch would change.
    traits |= {f"{name} {min(count, 3)} prices" for name, count in content.priced_elements.items()}
    for kind, answer, quoted in inputs:
        traits.add(f"{kind} {answer.status}")
        traits.update(f"{kind} {trait}" for trait in _data_traits(answer, quoted))
    return sorted({crc32(trait.encode()) for trait in traits})


def data_fields(answer: ParsedAnswer) -> Mapping[str, Sequence[Any]]:
    """Return the fields that are data for a script, which leaves out a document's markup."""
    if answer.format != "html":
        return answer.fields
    return {
        name: values
        for name, values in answer.fields.items()
        if name.startswith(("script", FLIGHT)) or "@data-" in name
    }


def _data_traits(answer: ParsedAnswer, quoted: Collection[str]) -> Iterator[str]:
    for name, values in data_fields(answer).items():
        yield name
        if name in quoted or is_price_name(name):
            yield f"{name} quoted {name in quoted}"
        if name.endswith(LENGTH):
            yield from {f"{name} empty {not length}" for length in values}
        elif _DISCRIMINATOR.search(name):
            yield from {f"{name}={value}" for value in values}
        else:
            yield from {f"{name}={v}" for v in values if v is None or type(v) is bool}
            # `free_from && price >= free_from` does nothing on a page where it is null or 0.
            if any(value and type(value) in (int, float) for value in values):
                yield f"{name} set"
