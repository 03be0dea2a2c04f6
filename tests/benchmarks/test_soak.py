"""Each of the soak's checks passes a sound record, and names the one fault that is put into it."""

from collections import Counter

import pytest

from benchmarks.soak import judge_invariants
from benchmarks.soak_growth import levels
from benchmarks.soak_invariants import CHECKS, TROUBLES, Answer, Change, Record, found_change
from benchmarks.soak_shop import CHANGING, GONE, PRODUCTS, STEADY
from protos.admin_pb2 import Explanation, Status

SHIRT, SOCKS = CHANGING[0], STEADY[0]
PATCHED = "hit; detail=patched"
WATCHED = {"requests": [{"url": "/api/p/8"}]}


def answer(at, path=SHIRT, who="desktop", status=200, source="hit", **fields):
    return Answer(who, path, at, at + 0.01, status, source, **fields)


def explained(devices=("desktop", "mobile"), watching=WATCHED):
    pages = [{"device": device, "freshness": "fresh"} for device in devices]
    return Explanation(key=SHIRT, state="fresh", pages=pages, watching=watching)


def stalled(ms):
    return {"event": "loop_lag", "role": "proxy", "max_ms": ms, "timestamp": "noon"}


@pytest.fixture
def record():
    status = Status(total=len(PRODUCTS), states={"fresh": len(PRODUCTS)})
    return Record(
        answers=[
            answer(1, SOCKS, edition=0),
            answer(2, who="person", source="", is_untouched=True),
            answer(5, status="reset"),
            answer(10.9, edition=0),
            answer(12, edition=1, source=PATCHED, client="checked"),
            answer(22, edition=2),
        ],
        changes=[Change(SHIRT, 1, 10), Change(SHIRT, 2, 20, overtook_a_read=True)],
        repriced_at={SHIRT: [0, 5, 20]},
        kills=[("proxy", 5.005)],
        troubles=[(kind, 50, 60) for kind in TROUBLES],
        events=[
            stalled(20),
            {"event": "request", "client": "checked", "check": "checked"},
            {"event": "role_died", "name": "proxy"},
            {"event": "result", "outcome": "failed"},
        ],
        statuses=[status],
        explanations=[explained()],
        census=(status, [explained() for _ in PRODUCTS]),
        bad_settings=[("the file", True)],
        endings=[(2, answer(30, edition=2))],
    )


@pytest.mark.parametrize(
    ("part", "fault", "violated"),
    [
        ("answers", answer(40, who="person", is_untouched=False), "1"),
        ("answers", answer(40, status="reset"), "1"),
        ("answers", answer(40, GONE[0], status=502), "1"),
        ("answers", answer(11.1, edition=0), "2"),
        ("answers", answer(40, edition=None), "3"),
        ("answers", answer(40, SOCKS, source="fwd=miss; detail=new"), "3"),
        ("explanations", explained(devices=["mobile"]), "4"),
        ("explanations", explained(watching={}), "4"),
        ("endings", (3, answer(40, edition=2)), "5"),
        ("statuses", Status(total=30, states={"fresh": 29}), "6"),
        ("statuses", Status(total=30, states={"due": 30}, due_changed=1), "6"),
        ("events", stalled(600), "7"),
        ("answers", answer(21.5, edition=1), "28"),
        ("bad_settings", ("an override", False), "9"),
        ("events", {"event": "role_died", "name": "proxy"}, " "),
        ("events", {"event": "result", "key": SOCKS, "outcome": "suppressed"}, "-"),
        ("answers", answer(55, SOCKS, status=404, source="fwd=miss; detail=changed"), "3"),
        ("answers", answer(9.5, edition=0, client="checked"), "1"),
        ("events", {"event": "patch_mismatch"}, "-"),
        ("survivors", 4242, " "),
    ],
)
def test_a_fault_fails_its_own_check(record, part, fault, violated):
    assert judge_invariants(record)
    getattr(record, part).append(fault)
    assert "".join(name[0] for name, check in CHECKS.items() if any(check(record))) == violated
    assert not judge_invariants(record)


def test_a_price_that_goes_back_fails_though_no_change_was_reported(record):
    record.answers += [answer(40, edition=3), answer(50, edition=2)]
    assert not judge_invariants(record)


def test_a_change_that_status_does_not_count_fails(record):
    record.census[1][0].MergeFrom(Explanation(changed=True))
    assert not judge_invariants(record)


def test_a_check_that_examined_nothing_fails(record):
    record.bad_settings.clear()
    assert not judge_invariants(record)


def test_a_change_that_the_probe_found_says_nothing_of_the_newest_moment():
    assert found_change(SHIRT, logged_at=20, repriced_at=[0, 10, 19.5]) == Change(SHIRT, 1, 20)


@pytest.mark.parametrize(
    ("figure", "readings", "is_level"),
    [
        (("memory", "proxy"), (100, 101, 103), True),
        (("memory", "control"), (100, 70, 90), False),  # a restart hid the leak
        (("processes", "orphans"), (0, 1, 1), False),  # a kill caused it
    ],
)
def test_the_end_is_compared_with_both_sides_of_the_kills(figure, readings, is_level):
    [(_, _, verdict)] = levels([[Counter({figure: value})] for value in readings])
    assert verdict == is_level
