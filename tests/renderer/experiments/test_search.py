"""Hidden fields are found in few trials, and a field that matters is never cleared."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from renderer.experiments.alterations import Alteration
from renderer.experiments.search import Search


def clear(groups, matters, spare=100):
    """`matters(fields, alteration)` says whether the page moves. Also returns the trials made."""
    trials = []

    async def trial(fields, alteration):
        trials.append(fields)
        return not matters(fields, alteration)

    return asyncio.run(Search(trial, spare).clear(groups, Alteration)), len(trials)


def test_fields_that_move_nothing_cost_one_trial_for_each_alteration():
    assert clear([range(50)], lambda *_: False) == (set(range(50)), len(Alteration))


def test_two_fields_that_matter_only_together_are_not_both_cleared():
    cleared, _ = clear([range(8)], lambda fields, _: {2, 6} <= fields)
    assert len(cleared & {2, 6}) == 1


def test_a_late_failure_in_another_group_does_not_lose_the_first():
    cleared, _ = clear([[0, 1], range(2, 9)], lambda f, how: 5 in f and how is Alteration.NULL, 0)
    assert cleared == {0, 1}


@given(st.dictionaries(st.integers(0, 19), st.sampled_from(Alteration)), st.integers(0, 30))
def test_no_budget_clears_a_field_that_any_alteration_shows(shown, spare):
    def matters(fields, alteration):
        return any(shown.get(field) is alteration for field in fields)

    assert clear([range(5), range(5, 20)], matters, spare)[0].isdisjoint(shown)
