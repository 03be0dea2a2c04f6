"""What a crawler would get for a URL now: the serving rule's decision, put into words."""

from collections.abc import Mapping

from control.db import pages
from control.db.transaction import Transaction
from prerender_core import serving
from prerender_core.freshness import Reading
from prerender_core.negative.store import NegativeEntry
from prerender_core.serving import AnswerSource, BypassReason, ServingDecision
from prerender_core.settings.schema import Settings
from prerender_core.sites import Location
from protos.operations_pb2 import Prospect

_WORDS = {
    "fresh": "the snapshot, which is fresh",
    "stale": "the snapshot, which is past its freshness but may still be served",
    "patched": "the snapshot, with its changed values written in",
    "negative": "the 404 or 410 that the page's script declared",
    "redirect": "the redirect that the page's script declared",
    "declared": "the status that the page's script declared",
    "suppressed": "the origin's answer, because the page is not one to index",
    "redirected": "the origin's redirect",
    "new": "no snapshot, because there is none yet",
    "expired": "no snapshot, because it is older than serve.stale_for allows",
    "changed": "no snapshot, because the page has changed since its render",
    "invalidated": "no snapshot, because an invalidation covers it",
    "private_link": "the origin's answer, because the URL seems to carry a credential",
    "route": "the origin's answer, because its route's mode is pass",
    "asset": "the origin's answer, because it is not a page",
    "off": "the origin's answer, because serve.mode is off for it",
    "off_to_old_service": "the old service's answer, because serve.mode is off for it",
}


def read_prospects(
    tx: Transaction,
    location: Location,
    crawler: str,
    remembered: Mapping[str, NegativeEntry | None],
) -> list[Prospect]:
    """Describe each device's answer. `remembered` lacks a device whose 404s cannot be seen."""
    settings, negative, prospects = tx.settings, tx.settings.negative, []
    mode = serving.on_request("GET", {}, location, crawler, settings.serve)
    old_service = serving.uses_old_service(mode, settings.old_service)
    for device in settings.devices.default:
        if isinstance(mode, BypassReason):
            is_asked = old_service and not location.has_credential
            detail = _WORDS["off_to_old_service" if is_asked else mode]
            prospects.append(Prospect(device=device, decision="bypass", reason=mode, detail=detail))
            continue
        reading, entry = pages.reading(tx, location, device), remembered.get(device)
        # Where the entry cannot be seen, ask whether one that was made just now would answer.
        confirmed_at = entry.confirmed_at if entry else tx.now
        age = serving.remembered_age(confirmed_at, reading, crawler, negative, tx.now)
        would_answer = serving.answers_from_memory(age, negative)
        is_dead = would_answer and entry is not None
        decided = serving.after_store(location, crawler, reading, is_dead, settings.serve, tx.now)
        decision = "miss" if decided.source is AnswerSource.ORIGIN else "hit"
        detail = _WORDS[decided.reason]
        if decided.source is AnswerSource.NEGATIVE and entry:
            detail = f"the origin's {entry.status}, which the proxy remembers"
        if decided.reason is serving.ServingReason.PRIVATE_LINK:
            decision = "bypass"
        elif mode == "shadow":
            whose = "the old service's" if old_service else "the origin's"
            decision, detail = "shadow", f"{whose} answer; out of shadow mode, {detail}"
        elif decided.source is AnswerSource.ORIGIN:
            detail += _on_a_miss(decided, reading, crawler, settings)
            if old_service and serving.old_service_takes_miss(decided, reading):
                detail += " and the old service does not answer either"
            if would_answer and device not in remembered:
                detail += ", unless a proxy remembers a 404 for it"
        prospects.append(
            Prospect(device=device, decision=decision, reason=decided.reason, detail=detail)
        )
    return prospects


def _on_a_miss(decided: ServingDecision, reading: Reading, crawler: str, settings: Settings) -> str:
    if not decided.expects_render:
        return ""
    if reading.standing is None and not settings.discovery.enabled:
        return "; it gets the origin's answer and no render, because discovery is off"
    fallback = "the origin's shell"
    if serving.may_ask_to_retry(crawler, settings.serve):
        is_auto = settings.serve.on_miss == "auto"
        fallback = "a 503 in place of an empty shell" if is_auto else "a 503"
    if not decided.may_wait:
        return f"; so it gets {fallback}"
    return f"; it waits for a render, and gets {fallback} if that takes too long"
