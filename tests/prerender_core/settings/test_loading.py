import pytest

from prerender_core.errors import OperatorError
from prerender_core.settings.loading import check_settings, load_settings
from prerender_core.settings.values import format_duration, parse_duration

ORDINARY = "# Café\norigin: http://127.0.0.1:3000\nserve:\n  miss_wait: 250ms\nprobe:\n"


@pytest.fixture
def load(tmp_path):
    def load(content, **layers):
        file = tmp_path / "prerender.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(file, **{"environment": {}} | layers)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_people_save_it(load, encoding, newline):
    assert load(ORDINARY.replace("\n", newline).encode(encoding)).serve.miss_wait == 0.25


@pytest.mark.parametrize(
    "content", ["", "\ufeff", "# nothing yet\n", "---\n", "serve:\n  miss_wait:\n"]
)
def test_an_empty_file_means_the_defaults(load, content):
    assert load(content) == check_settings({})


def test_flags_override_the_environment_which_overrides_the_file(load):
    settings = load(
        "serve: {miss_wait: 1s, stale_for: 1d}\nproxy: {workers: 2}",
        environment={
            "PRERENDER_SERVE__MISS_WAIT": "2s",
            "PRERENDER_PROXY__WORKERS": "3",
            "PRERENDER_DEVICES__DEFAULT": "[mobile]",
            "PRERENDER_CONSOLE__LISTEN": "null",
            "PRERENDER_TOKEN": "not a setting",
            "PRERENDER_SERVICE_URL": "nor this",
        },
        flags={"proxy.workers": 4, "origin": None},
    )
    assert (settings.serve.stale_for, settings.serve.miss_wait) == (86400, 2)
    assert (settings.proxy.workers, settings.devices.default) == (4, ("mobile",))
    assert settings.console.listen is None


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("serve: {mis_wait: 1s}", "serve.mis_wait: no such key; did you mean miss_wait?"),
        ("routes: [{nam: a}]", "routes[0].nam: no such key; did you mean name?"),
        ("serve: {miss_wait: 8}", "serve.miss_wait: '8' is not a duration; write it like 250ms"),
        ("render: {max_per_second: 0}", "render.max_per_second: should be greater than 0"),
        ("devices: {default: []}", "devices.default: needs at least one"),
        ("origin: localhost:3000", "origin: must be an http:// or https:// URL"),
        ("origin: http://u:hunter2@a/shop", "must have no path, query or password; write http://a"),
        ("site: https://shop.example", "site: needs an origin"),
        ("routes: [{name: a}, {name: a}]", "routes: 'a' appears 2 times"),
        ("routes: [{name: all}]", "'all' stands for every route"),
        ("routes: [{name: a, pattern: '('}]", "routes[0].pattern: should be a valid regular"),
        ("store: {url: 'mysql://u:hunter2@db'}", "store.url: must start with postgresql://"),
        ("store:\n  url: hunter2\n  url: hunter2", 'line 3: found duplicate key "url"'),
        ("serve:\n\tmiss_wait: 1s", "indent with spaces"),
        ("data:\xa0here\nlog: {}", "no-break spaces"),
        ("- origin", "must hold `key: value` settings"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it_and_quotes_no_secret(load, content, line):
    with pytest.raises(OperatorError) as refusal:
        load(content)
    assert line in str(refusal.value)
    assert "\n" not in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("text", ["0s", "250ms", "90s", "36h", "7d"])
def test_durations_are_written_as_they_are_read(text):
    assert format_duration(parse_duration(text)) == text


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("serve: {stale_for: 999999999w}", "serve.stale_for: .* the most is 36500d"),
        ("serve: &a {miss_wait: *a}", "aliases repeat"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases repeat",
        ),
    ],
    ids=["duration", "loop", "doubling"],
)
def test_what_has_no_end_is_refused(load, content, complaint, monkeypatch):
    monkeypatch.setattr("prerender_core.settings.loading.MAX_VALUES", 1000)
    with pytest.raises(OperatorError, match=complaint):
        load(content)


def test_an_images_defaults_give_way_to_the_file(load):
    image = {"PRERENDER_DEFAULTS": "{data: /data, proxy: {listen: 81}, monitoring: {listen: 82}}"}
    for text, port in {"proxy:": 81, "proxy: {workers: 2}": 81, "proxy: {listen: 83}": 83}.items():
        settings = load(text, environment=image)
        assert (settings.proxy.listen.port, str(settings.data)) == (port, "/data")
    assert load("monitoring: {listen: null}", environment=image).monitoring.listen is None
    with pytest.raises(OperatorError, match="PRERENDER_DEFAULTS must hold settings"):
        load("", environment={"PRERENDER_DEFAULTS": "/data"})
