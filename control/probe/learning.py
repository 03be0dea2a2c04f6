"""The baseline that a render leaves, and what a re-render teaches."""

import gzip
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from hashlib import blake2b

from control.probe import claims
from control.probe.answers import (
    REDIRECTS,
    ProbeError,
    Reply,
    Request,
    Seen,
    moved_between,
    read_by_rule,
    read_learned,
)
from control.probe.fields import field_of, number_of
from control.probe.rules import Rulebook, Ruled, path_of
from prerender_core.markup import parse_html
from protos.baseline_pb2 import Answer, Baseline, Watch
from protos.render_pb2 import DeviceResult, Facts, ObservedRequest, Snapshot

# Once could be a price that moved and moved back. Twice, the origin answers the probe differently.
DISPUTES_TO_ACCEPT = 2

STYLESHEETS = "//link[@rel='stylesheet']/@href"
SCRIPTS_AND_STYLESHEETS = f"//script/@src|{STYLESHEETS}"

_NOT_REPEATED = re.compile(
    r"host|connection|content-length|accept-encoding|proxy-.*|x-prerender", re.IGNORECASE
)
_NOT_WORDS = re.compile(r"@|^(?:meta|title)\b")


class Learner:
    """One for each batch of results, so that a shell or an answer that pages share is read once."""

    def __init__(self, book: Rulebook, now: float) -> None:
        self._book = book
        self._now = now
        self._read = cache(partial(read_learned, settings=book.settings.probe))
        self._bundle_of = cache(lambda html: bundle_checksum(asset_urls(html)))

    def after_render(
        self, old: Baseline | None, key: str, devices: Sequence[DeviceResult]
    ) -> Baseline | None:
        """None if there is nothing to keep."""
        ruled = self._book.find(key)
        if not (ruled or self._book.settings.probe.learn):
            return None
        snapshots = [device.snapshot for device in devices if device.HasField("snapshot")]
        observed = _distinct_requests(devices)
        new = Baseline(pages=[s.digest for s in snapshots], vouches=True, rendered_at=self._now)
        if document := next((each for each in observed.values() if each.is_document), None):
            new.bundle = self._bundle_of(document.response)
        if ruled:
            _follow_rule(new, old, ruled, observed)
        elif observed:
            new.recipe = self._book.learned_recipe
            new.partial = any(device.observations.incomplete for device in devices)
            answers = self._learn(new, observed, snapshots[0].facts if snapshots else Facts())
            if old and not old.rule:
                _relearn(new, old, answers, snapshots)
        else:
            return None
        if old and (old.awaits_render or old.mismatch):
            new.mismatch = _surviving_mismatch(new, snapshots)
        return new

    def _learn(
        self, new: Baseline, observed: dict[int, ObservedRequest], facts: Facts
    ) -> dict[int, Seen]:
        """Add a watch for each request that can be repeated. Returns their answers."""
        answers: dict[int, Seen] = {}
        for number, request in observed.items():
            try:
                answers[number] = self._read(_reply(request), is_document=request.is_document)
            except ProbeError:  # a visitor's 401 holds no content, but a redirect leads to some
                new.partial |= request.status in REDIRECTS
        has_data = any(not observed[number].is_document for number in answers)
        prices = claims.prices_shown(facts.offers)
        for number, seen in answers.items():
            request = observed[number]
            if request.is_document and 2 * _words(seen) < facts.words:  # only a shell
                if has_data:
                    continue
                new.partial = True
            price_fields = claims.find_price_fields(seen.fields, prices)
            watch = new.watches.add(
                id=number,
                method=request.method,
                url=request.url,
                headers=[h for h in request.headers if not _NOT_REPEATED.fullmatch(h.name)],
                body=request.body and zlib.compress(request.body),
                is_document=request.is_document,
                price_fields=price_fields,
            )
            seen.store_in(watch.answer, price_fields)
        return answers


def request_id(method: str, url: str, body: bytes) -> int:
    digest = blake2b(f"{method} {url} ".encode() + body, digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def worth_asking(baseline: Baseline, shared: Collection[int]) -> list[Watch]:
    """The document is asked for only when no request of the page's own can speak for it."""
    watches = baseline.watches[:]
    data = [watch for watch in watches if not watch.is_document]
    return data if len(data) == len(watches) or any(w.id not in shared for w in data) else watches


def request_of(watch: Watch) -> Request:
    headers = {header.name: header.value for header in watch.headers[:]}
    return Request(watch.method, watch.url, headers, watch.body and zlib.decompress(watch.body))


def asset_urls(html: bytes, path: str = SCRIPTS_AND_STYLESHEETS) -> list[str]:
    return [str(url) for url in parse_html(html).xpath(path)]


def bundle_checksum(urls: Sequence[str]) -> int:
    return zlib.crc32("\n".join(urls).encode())


def _distinct_requests(devices: Sequence[DeviceResult]) -> dict[int, ObservedRequest]:
    observed: dict[int, ObservedRequest] = {}
    for device in devices:
        for request in device.observations.requests:
            observed.setdefault(request_id(request.method, request.url, request.body), request)
    return observed


def _surviving_mismatch(new: Baseline, snapshots: Sequence[Snapshot]) -> str:
    found = (
        claims.disagreement(snapshot.facts.offers, watch.answer.offers)
        for watch in new.watches
        for snapshot in snapshots
    )
    return next(filter(None, found), "")


def _follow_rule(
    new: Baseline, old: Baseline | None, ruled: Ruled, observed: dict[int, ObservedRequest]
) -> None:
    """If the page made the rule's very request, its answer is the baseline."""
    new.rule, new.recipe = ruled.rule.name, ruled.recipe
    kept = old.watches[0] if old and old.recipe == ruled.recipe and old.watches else None
    answer = _answer_to_the_page(ruled, observed)
    disputes = kept.disputes if kept else 0
    if answer and kept and kept.HasField("rendered") and disputes < DISPUTES_TO_ACCEPT:
        disputes = disputes + 1 if moved_between(kept.answer, answer) else 0
    if answer and disputes < DISPUTES_TO_ACCEPT:
        new.watches.add(answer=answer, disputes=disputes)
    elif kept:
        new.watches.add(answer=kept.answer, disputes=disputes)


def _answer_to_the_page(ruled: Ruled, observed: dict[int, ObservedRequest]) -> Answer | None:
    method, url, headers, body = ruled.request
    if (made := observed.get(request_id(method, url, body))) is None:
        return None
    if not headers.items() <= {(header.name.lower(), header.value) for header in made.headers}:
        return None
    try:
        seen = read_by_rule(_reply(made), ruled.rule)
    except ProbeError:
        return None
    seen.store_in(answer := Answer())
    return answer if seen.fields else None


def _relearn(
    new: Baseline, old: Baseline, answers: dict[int, Seen], snapshots: Sequence[Snapshot]
) -> None:
    """Compare the two renders: what each was answered, and what each made of it."""
    pairs = list(_pair_up(old.watches, new.watches))
    moves = [moved_between(_last_rendered(was), now.answer) for was, now in pairs]
    is_same = bool(snapshots) and new.pages == old.pages and new.recipe == old.recipe
    # When nothing but noise can explain new content, it was not noise.
    misjudged = (
        not is_same
        and new.bundle == old.bundle
        and all(move <= set(was.noise) for (was, _), move in zip(pairs, moves, strict=True))
    )
    for (was, now), move in zip(pairs, moves, strict=True):
        noise = set(was.noise) - move if misjudged else set(was.noise)
        now.disputes = was.disputes
        if is_same and _last_rendered(was).status == now.answer.status:
            noise |= set(_unshown(move - noise, answers[now.id], snapshots[0]))
            if was.HasField("rendered"):
                _weigh_dispute(was, now, noise)
                # The probe is told that there is nothing here, so it sees nothing of this request.
                new.partial |= now.answer.status != _last_rendered(now).status
        now.noise.extend(sorted(noise))


def _pair_up(old: Sequence[Watch], new: Sequence[Watch]) -> Iterator[tuple[Watch, Watch]]:
    """A request whose query defeats caches is a new one in every render, but the same in kind."""
    by_id, kept = {watch.id: watch for watch in old}, {watch.id for watch in new}
    by_path = {(path_of(watch.url), watch.body): watch for watch in old if watch.id not in kept}
    for watch in new:
        if was := by_id.get(watch.id) or by_path.pop((path_of(watch.url), watch.body), None):
            yield was, watch


def _last_rendered(watch: Watch) -> Answer:
    return watch.rendered if watch.HasField("rendered") else watch.answer


def _weigh_dispute(was: Watch, now: Watch, noise: set[int]) -> None:
    """The probe saw a change, and the page is the same. Did the render see that change?"""
    is_disputed = moved_between(was.answer, now.answer) - noise
    now.disputes = was.disputes + 1 if is_disputed else 0
    if now.disputes >= DISPUTES_TO_ACCEPT:
        now.rendered.CopyFrom(now.answer)
        now.answer.CopyFrom(was.answer)


def _unshown(numbers: set[int], seen: Seen, snapshot: Snapshot) -> Iterator[int]:
    """One item of a list can move unseen while the page shows another, so lists must be absent."""
    if not numbers:
        return
    lists = {number_of(name): values for name, values in seen.fields.items() if len(values) > 1}
    html = ""
    for number in numbers:
        if values := lists.get(field_of(number)):
            html = html or gzip.decompress(snapshot.gzip).decode(errors="replace")
            # Flags and whole numbers are often shown as something else: a badge, a price.
            if any(isinstance(value, int) or str(value) in html for value in values[:200]):
                continue
        yield number


def _words(seen: Seen) -> int:
    return sum(
        len(str(value).split())
        for name, values in seen.fields.items()
        if not _NOT_WORDS.search(name) and not name.startswith("script ")
        for value in values
    )


def _reply(made: ObservedRequest) -> Reply:
    return Reply(made.status, made.response, made.content_type, made.etag, made.last_modified)
