"""Reads the reply to a watch into fields, or raises ProbeError if it says nothing of the data."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import product
from typing import Any, NamedTuple

import orjson

from control.probe import claims
from control.probe.fetcher import ProbeError, ProbeReply
from control.probe.watches.fields import (
    WHOLE,
    Checksums,
    Fields,
    checksums,
    document_fields,
    json_fields,
    matcher,
    moved,
    number_of,
    select,
    selector_fields,
)
from prerender_core.markup import MAX_ITEMS, parse_html, read_offers
from prerender_core.settings.probe import ProbeRule, ProbeSettings
from protos.baseline_pb2 import Answer
from protos.render_pb2 import ProductOffer

STATUS = "(status)"
GONE = (404, 410)
REDIRECTS = (301, 302, 303, 307, 308)


class WatchedAnswer(NamedTuple):
    """A reply with its fields, their checksums and the offers that it states."""

    reply: ProbeReply
    fields: Fields
    sums: Checksums
    is_json: bool = False
    offers: Sequence[ProductOffer] = ()
    soft: Sequence[int] = ()

    def stated_offers(self, price_fields: Collection[int]) -> Sequence[ProductOffer]:
        return claims.offers_in(self.fields, price_fields) if price_fields else self.offers

    def store_in(self, answer: Answer, price_fields: Collection[int] = ()) -> None:
        reply = self.reply
        answer.Clear()
        answer.status, answer.is_json = reply.status, self.is_json
        answer.etag, answer.last_modified = reply.header("etag"), reply.header("last-modified")
        answer.fields.extend(self.sums)
        answer.values.extend(self.sums.values())
        answer.offers.extend(self.stated_offers(price_fields))
        answer.soft_fields.extend(self.soft)


def moved_since(old: Answer, seen: WatchedAnswer) -> set[int]:
    return moved(_sums_of(old), seen.sums)


def moved_between(old: Answer, new: Answer) -> set[int]:
    return set() if old == new else moved(_sums_of(old), _sums_of(new))


def read_learned(reply: ProbeReply, settings: ProbeSettings, *, is_document: bool) -> WatchedAnswer:
    if reply.status in GONE or (is_document and reply.status in REDIRECTS):
        return _absence(reply)
    _require_success(reply)
    try:
        return _seen(reply, json_fields(orjson.loads(reply.body)), settings, is_json=True)
    except orjson.JSONDecodeError:
        if "html" not in reply.header("content-type"):
            whole = defaultdict(list, {WHOLE: [reply.body.decode("latin-1")]})
            return _seen(reply, whole, settings)
    page = parse_html(reply.body)
    return _seen(reply, document_fields(page), settings, offers=read_offers(page))


def read_by_rule(reply: ProbeReply, rule: ProbeRule) -> WatchedAnswer:
    if reply.status in rule.withdrawn or (not rule.request and reply.status in REDIRECTS):
        return _absence(reply)._replace(offers=[claims.WITHDRAWN])
    _require_success(reply)
    if rule.selectors or not rule.request:
        page = parse_html(reply.body)
        offers = read_offers(page)
        fields = selector_fields(page, rule.selectors)
        for offer, name in product(offers, ("sku", "price", "currency", "availability")):
            fields[f"offers.{name}"].append(getattr(offer, name))
        return _seen(reply, fields, rule, offers=offers)
    try:
        data = orjson.loads(reply.body)
    except orjson.JSONDecodeError:
        raise ProbeError("the answer is not JSON") from None
    if isinstance(data, dict) and data.get("errors") and "data" in data:
        raise ProbeError("the answer reports errors")
    fields = json_fields(data, rule.paths)
    return _seen(reply, fields, rule, is_json=True, offers=_stated_offers(data, rule))


def require_comparable(old: Answer, seen: WatchedAnswer) -> None:
    """Refuse a challenge page or an error that came with status 200."""
    if old.status >= 300 or STATUS in seen.fields:
        return
    if old.is_json and not seen.is_json:
        raise ProbeError("the answer is no longer JSON")
    for name in ("errors[].message", "error", "error.message"):
        if name in seen.fields and any(seen.fields[name]) and number_of(name) not in old.fields:
            raise ProbeError("the answer reports errors")


def _sums_of(answer: Answer) -> Checksums:
    return dict(zip(answer.fields[:], answer.values[:], strict=True))


def _require_success(reply: ProbeReply) -> None:
    if not 200 <= reply.status < 300:
        raise ProbeError(f"the origin answered {reply.status}", status=reply.status)


def _absence(reply: ProbeReply) -> WatchedAnswer:
    kind = "redirected" if reply.status in REDIRECTS else "withdrawn"
    fields = defaultdict(list, {STATUS: [kind]})
    return WatchedAnswer(ProbeReply(reply.status), fields, checksums(fields))


def _seen(
    reply: ProbeReply,
    fields: Fields,
    terms: ProbeRule | ProbeSettings,
    *,
    is_json: bool = False,
    offers: Sequence[ProductOffer] = (),
) -> WatchedAnswer:
    if terms.ignore:
        for name in list(filter(matcher(terms.ignore), fields)):
            del fields[name]
    soft = [number_of(name) for name in filter(matcher(terms.soft), fields)] if terms.soft else ()
    return WatchedAnswer(reply, fields, checksums(fields), is_json, offers, soft)


def _stated_offers(data: Any, rule: ProbeRule) -> list[ProductOffer]:
    if not (rule.price or rule.availability):
        return []
    prices, availabilities = (
        [str(value) for _, value in select(data, path) if value is not None] if path else []
        for path in (rule.price, rule.availability)
    )
    if len(prices) == len(availabilities):
        pairs = list(zip(prices, availabilities, strict=True))
    else:
        pairs = list(product(prices[:MAX_ITEMS] or [""], sorted(set(availabilities)) or [""]))
    return [ProductOffer(price=price, availability=state) for price, state in pairs[:MAX_ITEMS]]
