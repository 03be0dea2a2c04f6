import bz2
import gzip
import json
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prerender_cli.replay.access_logs import UnreadableLineError, node_of, parse_line
from prerender_cli.replay.report import replay_logs
from prerender_core.errors import OperatorError
from prerender_core.settings.loading import check_settings
from tests.kit.system import System
from tests.kit.waiting import eventually

BOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
PERSON = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


def line(time, target="/dead", status=404, *, day=15, agent=BOT, method="GET", offset="+0000"):
    stamp = f"{day}/Jan/2027:{time}:00 {offset}"
    return f'192.0.2.7 - - [{stamp}] "{method} {target} HTTP/1.1" {status} 512 "-" "{agent}"\n'


@pytest.fixture
def log(tmp_path):
    def write(*lines, name="access.log", encode=str.encode):
        (tmp_path / name).write_bytes(encode("".join(lines)))
        return tmp_path / name

    return write


def replay(*files, nodes=None, **settings):
    return replay_logs(check_settings(settings), files, nodes)


def column(report, figure="origin_requests"):
    """For no cache, the window, midnight per node and midnight shared."""
    return [policy[figure] for policy in report["policies"].values()]


def test_each_policy_asks_the_origin_less_than_the_one_before(log):
    first = log(*map(line, ["01:00", "01:30", "03:00", "12:00"]), line("01:00", day=17))
    second = log(line("02:00"), name="other.log")
    report = replay(first, second)
    assert column(report) == [6, 5, 3, 2]
    assert column(report, "origin_requests_per_day") == [3, 2.5, 1.5, 1]


def test_a_url_that_came_back_is_stale_until_a_check_or_midnight(log):
    alive = [line(time, status=200) for time in ("01:30", "02:30", "03:00", "23:59")]
    report = replay(log(line("01:00"), *alive, line("00:00", status=200, day=16)))
    assert column(report, "stale_answers") == [0, 2, 4, 4]


def test_a_persons_sight_ends_stale_answers_only_where_the_entry_is_shared(log):
    crawled = log(line("01:00"), line("01:20", status=200))
    browsed = log(line("01:10", status=200, agent=PERSON), name="other.log")
    assert column(replay(crawled, browsed), "stale_answers") == [0, 1, 1, 0]


def test_midnight_is_the_configured_zones_whatever_the_logs_offset(log):
    file = log(line("06:30", offset="+0100"), line("07:30", offset="+0100"))
    assert column(replay(file))[-1] == 1
    assert column(replay(file, negative={"expiry_timezone": "America/Chicago"}))[-1] == 2


def test_urls_are_keyed_and_admitted_as_the_proxy_would(log):
    spellings = [
        "/商品?b=1&a=2",
        "/%e5%95%86%e5%93%81?a=2&b=1",
        r"/\xE5\x95\x86\xE5\x93\x81?a=2&b=1",
    ]
    assert column(replay(log(*(line("01:00", target) for target in spellings)))) == [3, 1, 1, 1]
    unkept = [line("01:00", method="HEAD"), line("01:01", "/dead?utm_source=x")]
    assert column(replay(log(*unkept, line("01:02"), *unkept)))[-1] == 5
    assert column(replay(log(line("00:59"), *unkept)))[-1] == 1


def test_hosts_are_told_apart_when_the_log_names_them(log):
    file = log(*(f"{host}:443 " + line("01:00") for host in ("a.example", "b.example") * 2))
    assert column(replay(file))[-1] == 2
    one_site = replay(file, site="https://a.example", origin="http://127.0.0.1:3000")
    assert (column(one_site)[-1], one_site["skipped"]) == (1, {"other_site": 2})


def test_every_line_is_accounted_for(log):
    report = replay(
        log(
            line("01:00"),
            line("01:00", method="POST"),
            line("01:00", status=503),
            line("01:00", agent=PERSON),
            line("01:00", "/logo.png"),
            line("01:00", "/account/1"),
            '192.0.2.7 - - [15/Jan/2027:01:00:00 +0000] "-" 400 0 "-" "-"\n',
            "\n",
            line("01:00", day=32),
            line("01:00").partition(' "-"')[0] + "\n",
            "x" * 200_000 + "\n",
            line("01:01"),
        ),
        routes=[{"name": "account", "prefix": "/account/", "mode": "pass"}],
    )
    assert (report["lines"], report["unreadable"], column(report)) == (11, 3, [2, 1, 1, 1])
    assert [example["line"] for example in report["unreadable_examples"]] == [9, 10, 11]
    assert report["skipped"] == {
        "other_method": 1,
        "other_status": 1,
        "not_a_crawler": 1,
        "not_a_page": 2,
        "not_a_request": 1,
    }


@pytest.mark.parametrize(
    "encode",
    [
        pytest.param(lambda text: gzip.compress(text.encode()), id="gzip named .log"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), id="Windows"),
        pytest.param(lambda text: text.encode("utf-16"), id="PowerShell"),
        pytest.param(lambda text: text.replace("Moz", "\xe9").encode("latin-1"), id="Latin-1"),
        pytest.param(lambda text: text.rstrip().encode(), id="no last newline"),
        pytest.param(lambda text: "".join(text.splitlines(True)[::-1]).encode(), id="reversed"),
        pytest.param(lambda text: text.replace('"\n', '" "10.0.0.1" 0.2\n').encode(), id="longer"),
        pytest.param(lambda text: text.replace("Moz", r"\"a\" Moz").encode(), id="quotes"),
        pytest.param(lambda text: text.replace("192", "web-1  | 192").encode(), id="Compose"),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(log, encode):
    lines = [line("01:00"), line("01:30"), line("09:00"), line("09:10", status=200)]
    assert replay(log(*lines, encode=encode)) == replay(log(*lines))


def test_a_gzip_that_was_cut_short_gives_what_it_has_and_says_so(log):
    lines = [line("01:00", f"/{n}") for n in range(5000)]
    report = replay(log(*lines, encode=lambda text: gzip.compress(text.encode())[:-2000]))
    assert 1000 < report["lines"] < 5000
    assert "cut short" in report["unreadable_examples"][-1]["problem"]


def test_rotations_are_one_node_and_other_names_are_others():
    rotations = ["access.log", "access.log.1", "access.log.12.gz", "access.log-20270115.gz"]
    assert len({node_of(Path(name)) for name in [*rotations, "access-2027-01-15.log"]}) == 1
    assert len({node_of(Path(name)) for name in ["web1.log", "web2.log", "b/web1.log"]}) == 3


def test_one_log_can_be_spread_over_nodes(log):
    assert column(replay(log(*[line("01:00")] * 100), nodes=4)) == [100, 4, 4, 1]


def test_what_is_no_log_is_refused_in_one_line(log, tmp_path):
    for file, complaint in [
        (tmp_path / "missing.log", "cannot read .*missing.log: No such file"),
        (tmp_path, "Is a directory"),
        (log(name="empty.log"), "the logs hold no requests"),
        (log("hello\n", name="notes"), "notes, line 1: neither the combined format nor ours"),
        (log(line("01:00"), encode=lambda text: bz2.compress(text.encode())), "not with gzip"),
    ]:
        with pytest.raises(OperatorError, match=complaint):
            replay(file)


SOUND_LINES = [
    line("01:00"),
    "shop.example:443 " + line("01:00", r"/caf\xC3\xA9?a=\"b"),
    '{"event":"request","timestamp":"2027-01-15T01:00:00Z","method":"GET","status":404,'
    '"url":"https://shop.example/dead","crawler":"googlebot"}',
]
DAMAGE = st.text(max_size=4) | st.text('"\\ []{}:/%-+x09²٣', max_size=4)


@given(st.sampled_from(SOUND_LINES), st.integers(0, 140), st.integers(0, 4), DAMAGE)
def test_a_damaged_line_is_read_or_refused_and_nothing_worse(sound, at, length, damage):
    try:
        request = parse_line(sound[:at] + damage + sound[at + length :])
    except UnreadableLineError:
        return
    assert request is None or request[0] > 0


@given(
    st.datetimes(datetime(1991, 1, 1), datetime(2100, 1, 1)),  # noqa: DTZ001
    st.integers(-12 * 60, 14 * 60),
    st.text('/a?&=%"[]{', max_size=8),
    st.text('Bot/ ;()[]"{', max_size=8),
)
def test_a_line_that_apache_wrote_is_read_back(moment, minutes, path, agent):
    moment = moment.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=minutes)))
    request, logged_agent = (text.replace('"', r"\"") for text in (f"GET /{path} HTTP/1.1", agent))
    written = f'::1 - ann [{moment:%d/%b/%Y:%H:%M:%S %z}] "{request}" 410 - "-" "{logged_agent}"\n'
    target, agent = (text.replace('"', "%22") for text in (f"/{path}", agent))
    assert parse_line(written) == (moment.timestamp(), "GET", "", target, 410, agent, None)


async def test_the_proxys_own_log_replays(log, origin, tmp_path):
    async with System.up(tmp_path, origin.url) as system:
        for agent in (BOT, BOT, BOT, PERSON):
            await system.get("/dead", agent)
        await eventually(lambda: len(system.events("request")) == 4)
    events = [*system.events("ready"), *system.events("request")]
    report = replay(log(*(json.dumps(event) + "\n" for event in events)))
    assert (column(report), report["unreadable"]) == ([3, 1, 1, 1], 0)
    assert report["skipped"].keys() == {"not_a_request", "not_a_crawler"}


def test_a_large_log_gives_the_same_figures_on_several_cores_as_on_one(log):
    times = [f"{hour:02}:00" for hour in range(24)]
    lines = [line(t, f"/{n}", 200 if t > "20" else 404) for t in times for n in range(500)]
    file = log(*lines, "garbage\n")
    command = [sys.executable, "-m", "prerender_cli", "replay", "--json"]
    split = json.loads(subprocess.check_output([*command, file]))
    piped = json.loads(subprocess.check_output([*command, "-"], input=file.read_bytes()))
    assert (split["lines"], split["unreadable"]) == (12_001, 1)
    assert column(split) == [10_000, 10_000, 500, 500]
    assert split["policies"] == piped["policies"]


def test_the_command_prints_a_table_or_json(log):
    def run(*arguments, **options):
        command = [sys.executable, "-m", "prerender_cli", "replay", "--window", "2h15m", *arguments]
        return subprocess.run(command, capture_output=True, check=True, **options).stdout.decode()

    file = log(line("01:00"), line("03:00"), line("04:00"), "\x1b[2J[bold]garbage\n")
    rows = [" ".join(row.split()) for row in run(file).splitlines()]
    assert "window 135m 2 33% 0.0" in rows
    assert "midnight shared (UTC) 1 67% 0.0" in rows
    assert rows[-2] == "Unreadable lines: 1"
    assert rows[-1].endswith(r"line 4: neither the combined format nor ours: \x1b[2J[bold]garbage")
    assert column(json.loads(run("-", "--json", input=file.read_bytes()))) == [3, 2, 1, 1]
