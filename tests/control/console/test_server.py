import aiohttp
import pytest
import trustme
from structlog.testing import capture_logs

from control.console import server
from prerender_core.errors import OperatorError
from prerender_core.origin_client import tls_context
from prerender_core.settings.values import Address
from prerender_core.tokens import token_for
from tests.kit.control import TOKEN


@pytest.fixture
async def browser(control):
    jar = aiohttp.CookieJar(unsafe=True)  # it keeps no cookie of an address otherwise
    async with aiohttp.ClientSession(control.plane.console_url, cookie_jar=jar) as session:
        yield session


async def sign_in(browser, token=TOKEN):
    response = await browser.post("/session", json={"token": token})
    return {"X-CSRF-Token": (await response.json())["csrf"]}


async def test_only_an_admin_or_an_operator_signs_in(control, browser):
    assert (await browser.post("/api/GetStatus", json={})).status == 401
    for token in ("wrong", "", "\ud800", token_for("proxy", TOKEN)):
        assert (await browser.post("/session", json={"token": token})).status == 401
    assert (await browser.post("/session", json=[1])).status == 400

    csrf = await sign_in(browser, token_for("operator:ana", TOKEN))
    assert (await browser.post("/api/Pause", json={}, headers=csrf)).status == 200

    [change] = (await control.admin("ListChanges")).changes
    assert (change.by, change.client) == ("operator:ana", "console (127.0.0.1)")
    [cookie] = browser.cookie_jar
    assert (cookie["httponly"], cookie["samesite"]) == (True, "Strict")


async def test_a_cookie_alone_changes_nothing(control, browser):
    another_sessions = await sign_in(browser)
    csrf = await sign_in(browser)
    for request in (
        {"json": {}},
        {"json": {}, "headers": another_sessions},
        {"json": {}, "headers": csrf | {"Sec-Fetch-Site": "same-site"}},
        {"data": "{}", "headers": csrf},
    ):
        assert (await browser.post("/api/Pause", **request)).status == 403
    assert (await browser.get("/api/Pause", headers=csrf)).status == 405
    assert not (await control.status()).paused


async def test_a_session_cannot_be_edited_and_ends(browser, clock):
    csrf = await sign_in(browser)
    [cookie] = browser.cookie_jar
    edited = {cookie.key: cookie.value.replace("admin", "operator:eve")}
    assert (
        await browser.post("/api/GetStatus", json={}, headers=csrf, cookies=edited)
    ).status == 401
    clock.advance("12h")
    assert (await browser.post("/api/GetStatus", json={}, headers=csrf)).status == 401


async def test_signing_out_ends_that_session_alone_even_for_a_copy(control, browser, clock):
    async def sign_in_and_copy():
        csrf = await sign_in(browser)
        return {"headers": csrf, "cookies": {it.key: it.value for it in browser.cookie_jar}}

    async def status_for(copy):
        return (await browser.post("/api/GetStatus", json={}, **copy)).status

    other, copied = await sign_in_and_copy(), await sign_in_and_copy()
    await browser.delete("/session", json={}, **copied)
    await control.restart(console={"listen": str(control.plane.console)})
    assert (await status_for(copied), await status_for(other)) == (401, 200)

    clock.advance("13h")
    await browser.delete("/session", json={}, **await sign_in_and_copy())
    kept = "SELECT count(*) FROM notes WHERE name LIKE 'signed out%'"
    assert await control.plane.store.read(lambda tx: tx.db.value(kept)) == 1


async def test_errors_keep_their_meaning_and_every_answer_has_the_policy(browser):
    csrf = await sign_in(browser)
    for method, request, status, words in [
        ("Explain", {"url": "shoes"}, 400, "not an http or https URL"),
        ("Explain", {"uri": "/"}, 400, 'no field named "uri"'),
        ("RefreshSitemaps", {}, 404, "no sitemap is followed"),
        ("record", {}, 404, "no such method"),
    ]:
        response = await browser.post(f"/api/{method}", json=request, headers=csrf)
        assert (response.status, words in await response.text()) == (status, True)
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert "unsafe" not in (await browser.get("/")).headers["Content-Security-Policy"]


async def test_a_busy_port_stops_the_start_unless_it_is_the_default(
    start_control, origin, monkeypatch
):
    busy = Address("127.0.0.1", origin.port)
    with pytest.raises(OperatorError, match=r"already in use.*console\.listen"):
        await start_control(console={"listen": str(busy)})

    monkeypatch.setattr(server, "DEFAULT_LISTEN", busy)
    with capture_logs() as lines:
        control = await start_control(console={"listen": str(busy)})
    [moved] = [line for line in lines if line["event"] == "console_moved"]
    assert moved["port"] == control.plane.console.port != busy.port


async def test_it_can_be_served_over_tls(start_control, tmp_path):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "console.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    control = await start_control(console={"listen": "127.0.0.1:0", "cert_file": pem})

    url = f"{control.plane.console_url}/session"
    async with aiohttp.request("POST", url, json={"token": TOKEN}, ssl=tls_context(ca)) as response:
        assert "Secure" in response.headers["Set-Cookie"]
