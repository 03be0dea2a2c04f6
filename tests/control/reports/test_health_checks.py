"""Each check's thresholds, on made-up surveys."""

from collections import Counter, defaultdict

import pytest

from control.model.timestamps import timestamp
from control.model.traffic import NodeState
from control.reports.health.checks import CHECKS, judge_health, run_check
from control.reports.health.survey import Survey
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import HOUR
from protos.admin_pb2 import Hold, Status
from protos.edge_pb2 import NodeReport, Sample
from protos.operations_pb2 import Queue
from protos.probe_pb2 import CoverageGap, ProbePass, ProbeStatus

NOW = 1e9


def counts(**series):
    return defaultdict(Counter, {name: Counter(lines) for name, lines in series.items()})


def survey(**given):
    nothing = Survey(
        NOW, Settings(), Status(), Queue(rate_per_second=5), ProbeStatus(), [], True, 0, {},
        counts(), counts(), counts(),
    )  # fmt: skip
    return nothing._replace(**given)


def changed(urls, hours):
    return {"status": Status(due_changed=urls, oldest_changed_at=timestamp(NOW - hours * HOUR))}


def unserved(hours):
    since = timestamp(NOW - hours * HOUR)
    return {"status": Status(total=1, unserved=1, oldest_unserved_at=since)}


def a_pass(minutes, **fields):
    started = timestamp(NOW - minutes * 60)
    return {"probe": ProbeStatus(running=ProbePass(started_at=started, **fields))}


def node(role="proxy", *, silent=False, lag=0.0, **fields):
    sample = Sample(metric="prerender_loop_lag_seconds", labels=["p99"], value=lag)
    return NodeState(NodeReport(role=role, samples=[sample], **fields), NOW, silent)


def crawlers(hour, day):
    return {"hour": counts(crawlers=hour), "day": counts(crawlers=day)}


def origin(errors, requests):
    return {"quarter_hour": counts(origin_errors={"5xx": errors}, visitors={"person": requests})}


def serving(**serve):
    return {"settings": Settings(serve=serve)}


def signed(urls):
    gap = CoverageGap(cause="signed", coverage="by_render", urls=urls)
    return {"probe": ProbeStatus(watched=100, gaps=[gap])}


def needing(rate):
    rates = {"needed_rate_per_second": rate, "current_rate_per_second": 10}
    return {"probe": ProbeStatus(enabled=True, longest_unprobed_key="/", **rates)}


CASES = [
    ("changed_waiting", "ok", changed(35_000, 1.9)),
    ("changed_waiting", "watch", changed(1, 2)),
    ("changed_waiting", "watch", changed(36_000, 0)),
    ("changed_waiting", "bad", changed(1, 8)),
    ("changed_waiting", "bad", changed(696_000, 0)),
    ("backlog", "watch", {"status": Status(total=1, paused=True), "queue": Queue(due=1)}),
    ("backlog", "bad", {"status": Status(total=1), "queue": Queue(backlog_seconds=24 * HOUR)}),
    ("unserved", "ok", unserved(0.5)),
    ("unserved", "bad", unserved(24)),
    ("born_too_old", "watch", {"status": Status(total=9, states={"aged_out": 1})}),
    ("born_too_old", "bad", {"status": Status(total=9, states={"born_too_old": 5})}),
    ("renderers", "bad", {"has_renderers": False}),
    ("render_failures", "ok", {"quarter_hour": counts(results={"rendered": 99, "failed": 1})}),
    ("render_failures", "watch", {"quarter_hour": counts(results={"failed": 1})}),
    ("render_failures", "bad", {"quarter_hour": counts(results={"rendered": 9, "failed": 5})}),
    ("holds", "bad", {"status": Status(holds=[Hold(route="products")])}),
    ("serve_mode", "ok", serving(mode="shadow")),
    ("serve_mode", "ok", serving(mode="off", rollout=[{"mode": "on"}])),
    ("serve_mode", "watch", serving(mode="off")),
    ("current_share", "ok", {"hour": counts(answers={"checked": 70, "patched": 30})}),
    ("current_share", "bad", {"hour": counts(answers={"checked": 30, "shell": 70})}),
    (
        "current_share",
        "ok",
        {"hour": counts(answers={"unchecked": 100}, unchecked_reasons={"behind": 100})},
    ),
    ("checks", "ok", {"hour": counts(decisions={"hit": 100}, unchecked_reasons={"behind": 90})}),
    ("checks", "bad", {"hour": counts(decisions={"hit": 100}, unchecked_reasons={"budget": 60})}),
    ("cache_share", "watch", {"hour": counts(decisions={"miss": 9})}),
    ("cache_share", "bad", {"hour": counts(decisions={"hit": 20, "miss": 80})}),
    ("shells", "bad", {"hour": counts(decisions={"miss": 100}, events={"shells_served": 20})}),
    ("crawler_traffic", "ok", crawlers({"a": 90}, {"a": 2400, "rare": 30})),
    ("crawler_traffic", "watch", crawlers({"a": 90, "b": 2}, {"a": 2400, "b": 2400})),
    ("crawler_traffic", "bad", crawlers({}, {"a": 2400})),
    ("origin_errors", "ok", origin(1, 200)),
    ("origin_errors", "bad", origin(20, 200)),
    (
        "store",
        "watch",
        {"quarter_hour": counts(miss_reasons={"store_error": 1}, decisions={"hit": 99})},
    ),
    (
        "store",
        "bad",
        {"quarter_hour": counts(miss_reasons={"store_error": 1}, decisions={"miss": 1})},
    ),
    ("probe_coverage", "ok", needing(9)),
    ("probe_coverage", "watch", needing(53)),
    ("not_vouched_for", "ok", signed(4)),
    ("not_vouched_for", "bad", signed(30)),
    ("probe_errors", "ok", a_pass(1, probed=100, errors=9)),
    ("probe_errors", "watch", a_pass(1, probed=100, errors=20)),
    ("old_service", "ok", {}),
    ("probe_action_errors", "ok", a_pass(1, errors=9)),
    ("probe_action_errors", "watch", a_pass(1, action_errors=1)),
    ("probe_slot_wait", "ok", a_pass(2, slot_wait_seconds=59)),
    ("probe_slot_wait", "ok", a_pass(60, slot_wait_seconds=350)),
    ("probe_slot_wait", "watch", a_pass(60, slot_wait_seconds=370)),
    ("patches", "ok", {"status": Status(patched=9)}),
    ("patches", "bad", {"status": Status(patch_mismatches=[{"at": {"seconds": int(NOW) - 60}}])}),
    ("patches", "watch", {"status": Status(patch_mismatches=[{"at": {"seconds": 1}}])}),
    ("silent_nodes", "watch", {"nodes": [node(), node(silent=True)]}),
    ("silent_nodes", "bad", {"nodes": [node(), node("renderer", silent=True)]}),
    ("failing_jobs", "ok", {"nodes": [node()]}),
    ("failing_jobs", "bad", {"nodes": [node(failing_jobs={"probe": "KeyError: 'price'"})]}),
    ("loop_lag", "ok", {"nodes": [node(lag=0)]}),
    ("loop_lag", "watch", {"nodes": [node(), node(lag=0.1)]}),
    ("loop_lag", "unknown", {"nodes": [node(silent=True)]}),
    ("disk", "watch", {"disk_share": 0.8}),
    ("settings", "watch", {"nodes": [node(awaiting_restart=["proxy.workers"])]}),
    ("settings", "watch", {"nodes": [node(settings_refused="bad setting")]}),
]


@pytest.mark.parametrize(("name", "level", "given"), CASES)
def test_thresholds(name, level, given):
    assert run_check(name, survey(**given)).level == level


def test_a_full_disk_is_not_blamed_on_a_limit_that_is_not_set():
    check = run_check("disk", survey(disk_share=278_528))
    assert (check.level, check.figure) == ("bad", "100%")
    assert check.detail.endswith("Keep over 100 MB free in prerender-data.")


def test_missing_data_is_never_healthy():
    health = judge_health(survey())
    always_known = "changed_waiting born_too_old renderers holds serve_mode old_service"
    always_known += " patches store settings"
    assert [it.name for it in health.checks if it.level != "unknown"] == always_known.split()
    assert health.level == "unknown"
    assert {name for name, *_ in CASES} == set(CHECKS)
