import gzip
import os
import shutil
from http.client import HTTPConnection

import pytest

from prerender_core.errors import BadRequestError, OperatorError
from prerender_core.folder_origin import serving_folders
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import load_settings
from prerender_core.settings.overrides import check_overrides

SHELL = b"<!doctype html><div id=app></div>"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def ask(settings, target, method="GET", **headers):
    address = settings.origin.address
    connection = HTTPConnection(address.host, address.port)
    connection.request(method, target, headers={k.replace("_", "-"): v for k, v in headers.items()})
    answer = connection.getresponse()
    answer.body = answer.read()
    connection.close()
    return answer


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = write(tmp_path_factory.mktemp("home"), {"outside.txt": b"secret"})
    assets = ("app.js", "font.woff2", "lib.wasm", "café menu.PDF", "packed.css")
    dist = write(
        home / "dist",
        {f"assets/{name}": b"asset" for name in assets}
        | dict.fromkeys((".env", ".git/config", "data/token", "prerender.yaml"), b"# secret")
        | {
            "index.html": SHELL,
            "about.html": b"about",
            "docs/index.html": b"docs",
            ".well-known/security.txt": b"contact",
            "assets/packed.css.gz": gzip.compress(b"asset"),
        },
    )
    (dist / "out.txt").symlink_to(home / "outside.txt")
    (dist / "env.txt").symlink_to(dist / ".env")
    (dist / "loop.txt").symlink_to(dist / "loop.txt")
    os.mkfifo(dist / "pipe.txt")
    flags = {"origin": str(dist), "data": dist / "data"}
    with serving_folders(load_settings(dist / "prerender.yaml", flags)) as settings:
        yield settings


@pytest.mark.parametrize(
    ("target", "content_type", "body"),
    [
        ("/", "text/html; charset=utf-8", SHELL),
        ("/products/1?colour=red", "text/html; charset=utf-8", SHELL),
        ("/users/ann.lee", "text/html; charset=utf-8", SHELL),
        ("/assets/", "text/html; charset=utf-8", SHELL),
        ("/a%00b/" + "x" * 300, "text/html; charset=utf-8", SHELL),
        ("/about", "text/html; charset=utf-8", b"about"),
        ("/docs/", "text/html; charset=utf-8", b"docs"),
        ("/assets/app.js?v=2", "text/javascript; charset=utf-8", b"asset"),
        ("/assets/font.woff2", "font/woff2", b"asset"),
        ("/assets/lib.wasm", "application/wasm", b"asset"),
        ("/assets/caf%C3%A9%20menu.PDF", "application/pdf", b"asset"),
        ("/.well-known/security.txt", "text/plain; charset=utf-8", b"contact"),
    ],
)
def test_a_path_gets_its_file_or_the_shell(served, target, content_type, body):
    answer = ask(served, target)
    assert (answer.status, answer.headers["Content-Type"], answer.body) == (200, content_type, body)


@pytest.mark.parametrize(
    "target",
    """
    /assets/old.js /robots.txt /.env /%2eenv /.git/config /../outside.txt /assets/..%2f..%2foutside.txt
    /out.txt /env.txt /loop.txt /pipe.txt /data/token /prerender.yaml
    """.split(),  # noqa: E501, SIM905
)
def test_what_is_missing_hidden_private_or_outside_is_not_found(served, target):
    answer = ask(served, target)
    assert (answer.status, b"secret" in answer.body) == (404, False)


def test_validators_ranges_and_precompressed_files_work(served):
    first = ask(served, "/products/1")
    assert ask(served, "/products/1", If_None_Match=first.headers["ETag"]).status == 304
    assert ask(served, "/assets/app.js", Range="bytes=0-1").body == b"as"
    assert (
        gzip.decompress(ask(served, "/assets/packed.css", Accept_Encoding="gzip").body) == b"asset"
    )
    assert ask(served, "/", "POST").status == 405


def test_a_build_in_progress_is_an_outage_and_a_moved_link_is_followed(tmp_path):
    old = write(tmp_path / "1", {"index.html": b"old", "app.js": b""})
    new = write(tmp_path / "2", {"index.html": b"newer"})
    (current := tmp_path / "current").symlink_to(old)
    with serving_folders(load_settings(None, {"origin": str(current)})) as settings:
        etag = ask(settings, "/").headers["ETag"]
        shutil.rmtree(old)
        assert [ask(settings, path).status for path in ("/", "/app.js")] == [503, 503]
        current.unlink()
        current.symlink_to(new)
        assert ask(settings, "/", If_None_Match=etag).body == b"newer"


def test_keys_outlast_the_port_and_a_change_of_settings_keeps_the_server(served, tmp_path):
    assert served.served.locate_claimed("/a").key == "http://localhost/a"
    live = LiveSettings(served)
    live.override({"serve.miss_wait": "1s"})
    assert (live.current.serve.miss_wait, ask(live.current, "/").body) == (1, SHELL)
    with pytest.raises(BadRequestError, match="needs a restart"):
        check_overrides(served.source, {"origin": str(tmp_path)})


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"origin": "./none"}, "none is not a folder; build the app first"),
        ({"origin": "none"}, "or a folder that exists"),
        ({"origin": "dist"}, "has no index.html; did you mean .*dist/browser"),
        ({"origin": "dist/browser", "data": "dist/browser"}, "is also the data folder"),
    ],
)
def test_a_folder_that_cannot_be_served_is_refused(tmp_path, monkeypatch, flags, complaint):
    monkeypatch.chdir(write(tmp_path, {"dist/browser/index.html": SHELL}))
    with pytest.raises(OperatorError, match=complaint), serving_folders(load_settings(None, flags)):
        pass
