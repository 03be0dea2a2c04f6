import pytest

from control.alerts import conditions, rules
from control.alerts.rules import Condition, DeliveryFailure
from control.alerts.webhook import for_slack
from control.model.timestamps import moment_of, timestamp
from prerender_core.settings.alerts import AlertSettings
from protos.alerts_pb2 import Alert
from protos.probe_pb2 import CanaryReading
from protos.site_pb2 import SiteFinding, SiteReport

START = 1e9


def announced(watch, readings, every=60):
    """Each announcement, as the number of its reading and whether it is bad news."""
    troubles, found = {}, []
    for number, reading in enumerate(readings):
        seen = list(watch(reading, troubles, number))
        troubles, news = rules.observe(troubles, seen, AlertSettings(), START + number * every)
        found += [(number, it.is_bad) for it in news]
    return found


def disk(letter, *_):
    return [Condition("health", "disk", {"B": True, ".": False, "?": None}[letter], "Disk")]


@pytest.mark.parametrize(
    ("minutes", "expected"),
    [
        pytest.param("B..B..B..", [], id="blips"),
        pytest.param("BBBB......", [(1, True), (9, False)], id="an outage"),
        pytest.param("BB" + "....B" * 20, [(1, True)], id="flapping"),
        pytest.param("B.B.B.", [(2, True)], id="bad half of the time"),
        pytest.param("BB" + "?" * 20, [(1, True)], id="unknown is no recovery"),
        pytest.param("BB......" * 20, [(1, True), (7, False), (9, True)], id="relapses"),
        pytest.param(
            ("BB" + "." * 398) * 2,
            [(1, True), (7, False), (401, True), (407, False)],
            id="two outages, hours apart",
        ),
    ],
)
def test_a_check_is_announced_once_and_never_flaps(minutes, expected):
    assert announced(disk, minutes) == expected


def test_a_canary_is_announced_each_time_that_it_trips():
    def canary(tripped, troubles, _):
        readings = [CanaryReading(route="p", tripped=tripped), CanaryReading(route="p", rule="b")]
        return conditions.of_canary(readings, troubles)

    assert announced(canary, [False, True, True, False, False, True], 3600) == [
        (1, True),
        (5, True),
    ]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        pytest.param([0, 9, 10, 500], [(2, True)], id="it spreads"),
        pytest.param([50, 60], [], id="it was always so"),
        pytest.param([0, 10, 9, 9, 9, 10], [(1, True)], id="it hovers"),
        pytest.param([50, 0, 0, 10], [(3, True)], id="it comes back"),
    ],
)
def test_a_finding_is_announced_when_it_is_new(counts, expected):
    def report(urls, troubles, number):
        found = [SiteFinding(kind="missing_title", severity="error", urls=urls)] * bool(urls)
        return conditions.of_report(SiteReport(findings=found), troubles, 10, is_first=not number)

    assert announced(report, counts, 3600) == expected


def test_retries_back_off_and_end_after_a_day():
    alert, now, waits = Alert(at=timestamp(START), delivery=rules.WAITING), START, []
    while (alert := rules.after_attempt(alert, DeliveryFailure("500"), now)).delivery == "waiting":
        assert not rules.is_due(alert, now)
        assert rules.is_due(alert, now - 3600), "the clock was put back"
        waits.append(moment_of(alert.next_attempt_at) - now)
        now += waits[-1]
    assert (waits[:3], waits[-1], round(sum(waits) / 3600)) == ([15, 30, 60], 900, 24)


def test_a_pages_text_is_no_mention_or_link_in_slack():
    alert = Alert(title="A & B", detail="<!channel> <https://a.example|here>")
    assert for_slack(alert, ["shop.example"], "http://c/#/health")["text"].splitlines() == [
        ":rotating_light: *shop.example: A &amp; B*",
        "&lt;!channel&gt; &lt;https://a.example|here&gt;",
        "<http://c/#/health|Open the console>",
    ]
