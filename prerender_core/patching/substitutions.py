"""Switches a page between available and unavailable, by the differences that trials have shown."""

from collections.abc import Iterable

from prerender_core.patching import PatchDeclinedError
from prerender_core.patching.slots import splice
from prerender_core.patching.texts import PageTexts
from prerender_core.patching.values import KeptValues
from protos.patching_pb2 import PatchProof, Substitution

ANY_IN_RANGE = "+"
"""Stands for the count of a product that is available."""
SWITCH = 0
"""Stands for the field of a PatchRange that says whether availability may be switched."""


def substitute(
    page: PageTexts, substitutions: Iterable[Substitution], *, to_available: bool
) -> PageTexts:
    """Raise PatchDeclinedError unless each old text stands in the page just once."""
    edits: list[list[tuple[int, int, bytes]]] = [[] for _ in page]
    for each in substitutions:
        old, new = each.available, each.unavailable
        if to_available:
            old, new = new, old
        text, sought = page[each.part], each.before + old + each.after
        start = text.find(sought)
        if start < 0 or text.find(sought, start + 1) >= 0:
            raise PatchDeclinedError(f"{sought.decode(errors='replace')!r} is not in it just once")
        start += len(each.before)
        edits[each.part].append((start, start + len(old), new))
    return PageTexts(*map(splice, page, edits))


def is_available(proof: PatchProof, kept: KeptValues) -> bool | None:
    """Return which of a proof's two states these values are in, or None if they are in neither."""
    states: set[bool | None] = set()
    for each in proof.switched:
        [value] = kept[each.field].values
        is_in_stock = each.available in (value, ANY_IN_RANGE)
        states.add(False if value == each.unavailable else is_in_stock or None)
    return states.pop() if len(states) == 1 else None
