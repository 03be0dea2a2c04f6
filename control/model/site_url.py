"""A URL with everything that its renders have recorded, as the site report and crawls read it."""

import re
from dataclasses import dataclass
from functools import cached_property

from control.model.coverage import GapCause
from control.model.decision import Outcome
from control.model.target import NOT_A_PAGE, Cause
from prerender_core.freshness import Standing
from prerender_core.link_lists import Links, unpack_links
from prerender_core.sites import Sites
from prerender_core.urls import InvalidUrlError
from protos.details_pb2 import PageDetails
from protos.render_pb2 import Facts

FEW_WORDS = 15
# A longer page that says "not found" is more likely about that.
SOFT_404_WORDS = 100

_NOT_FOUND = re.compile(
    r"not found|(?:^|error )404\b(?! \w)|does(?:n.t| not) exist|no longer exists"
    r"|(?:can|could ?n).{0,3}t (?:be )?(?:find|found)|nicht gefunden|niet gevonden|introuvable"
    r"|non trouvée?|n[oã]o? encontrad[ao]|non trovat[ao]|nie znaleziono|не найден|見つかりません",
    re.IGNORECASE,
)


@dataclass
class SiteUrl:
    id: int
    key: str
    route: str
    standing: Standing
    cause: Cause
    listed: bool
    outcome: str
    reason: str
    rendered_at: float | None
    in_sitemap: bool
    template: str
    gap: GapCause | None
    """Why checks cannot vouch for it, if they are on and cannot."""
    content_changed_at: float | None
    size: int
    """Of its largest page."""
    facts: dict[str, Facts]
    """Of each default device that has a page, in the order of the settings."""
    details: dict[str, PageDetails]
    """Empty if its last render recorded none. A noindex URL has details without having pages."""
    canonical_elsewhere: str = ""
    """The canonical of a stored page, if that is another URL."""

    @cached_property
    def links(self) -> Links:
        """The links of all its devices."""
        every = [unpack_links(packed) for packed in self._packed_links]
        if len(every) == 1:
            return every[0]
        followed = dict.fromkeys(key for links in every for key in links.followed)
        nofollow = dict.fromkeys(key for links in every for key in links.nofollow)
        return Links(list(followed), [key for key in nofollow if key not in followed])

    @property
    def is_failing(self) -> bool:
        """Whether its last render failed, and not because its site or its route is down."""
        has_failed = self.outcome in (Outcome.FAILED, Outcome.AUTH_FAILED)
        return has_failed and self.standing is Standing.ACTIVE

    @property
    def is_noindex(self) -> bool:
        return self._said("noindex") or any(facts.noindex for facts in self.facts.values())

    @cached_property
    def soft_404(self) -> str:
        """Why it seems not to exist though it answers 200, or else nothing."""
        if self._said("soft_404"):
            return self.reason.partition(": ")[2]
        facts = next(iter(self.facts.values()), None)
        return says_not_found(facts, self.main_words) if facts else ""

    @property
    def main_words(self) -> int:
        """The most that any device shows outside the navigation, header and footer."""
        return max((details.main_words for details in self.details.values()), default=0)

    @property
    def is_near_empty(self) -> bool:
        return bool(self.details) and self.main_words < FEW_WORDS

    @property
    def is_gone(self) -> bool:
        by_origin = self.standing is Standing.SUPPRESSED and self.cause is Cause.ORIGIN
        return by_origin or self._said("gone") or bool(self.soft_404)

    @property
    def destination(self) -> str:
        """Where it redirects to, or what it gives as its canonical in place of itself."""
        if self._said("redirect") or self._said("canonical"):
            return self.reason.rpartition(" ")[2]
        return self.canonical_elsewhere

    @cached_property
    def may_be_indexed(self) -> bool:
        """Whether nothing that is known of it keeps it out of an index."""
        is_declined = self.is_noindex or self.canonical_elsewhere
        return not (self.standing in NOT_A_PAGE or is_declined or self.soft_404)

    @property
    def is_indexable_page(self) -> bool:
        return bool(self.facts) and self.may_be_indexed

    @property
    def _packed_links(self) -> dict[bytes, None]:
        return dict.fromkeys(details.links for details in self.details.values() if details.links)

    def _said(self, verdict: str) -> bool:
        """Tell whether the reason that `findings.examine` gave for it starts with this word."""
        return self.standing in NOT_A_PAGE and self.reason.startswith(f"{verdict}:")


def says_not_found(facts: Facts, main_words: int) -> str:
    """Quote the title or h1 with which a short page says that it is not there, if it does."""
    if facts.offers or (main_words or facts.words) > SOFT_404_WORDS:
        return ""
    heading = next(filter(_NOT_FOUND.search, (facts.h1, facts.title)), "")
    return heading and f"the page says {heading!r}"


def key_named(url: str, sites: Sites) -> str:
    """Return the key that a canonical or an alternate names, or else the URL as it is."""
    try:
        return sites.locate_claimed(url).key
    except InvalidUrlError:
        return url
