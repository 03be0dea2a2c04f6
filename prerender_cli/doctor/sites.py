"""Checks a site's origin, its bypass secret, render loops, and a CDN in front of it."""

import os
import secrets
import socket
import ssl
from collections.abc import AsyncIterator
from typing import NamedTuple

import aiohttp
from yarl import URL

from prerender_cli.doctor import Diagnosis, Level
from prerender_core.origin_client import LOOP_HEADER, USER_AGENT, open_session, tls_context
from prerender_core.settings.schema import FOLDER_TRIAL_URL
from prerender_core.settings.sites import Host, Site

CRAWLER = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
PERSON = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
TURNED_AWAY = (401, 403, 429)
LOOP_DETECTED = 508
REQUEST_SECONDS = 15


class SiteReply(NamedTuple):
    status: int
    """The status is 0 if there was no answer."""
    is_ours: bool = False
    """Whether this proxy gave the answer, as it does to a crawler."""
    error: str = ""


async def check_site(site: Site, path: str) -> AsyncIterator[Diagnosis]:
    ours = {"User-Agent": USER_AGENT, LOOP_HEADER: "1"}
    reply = await _ask_upstream(site, path, ours | _secrets(site))
    yield _origin(site, path, reply)
    if reply.status:
        yield await _bypass_secret(site, path, ours)
        for host in site.hosts:
            yield await _bypass_secret(host, "/", {"User-Agent": USER_AGENT})
        yield await _render_loop(site, path, reply)
    yield await _shared_cache(site, path)


def _origin(site: Site, path: str, reply: SiteReply) -> Diagnosis:
    if not reply.status:
        return Diagnosis("origin", "bad", f"{site.origin}: {reply.error}; check --origin")
    answered = f"{site.origin} answers {path} with {reply.status}"
    if reply.status >= 500:
        return Diagnosis("origin", "bad", f"{answered}; see its log")
    if reply.status >= 300:
        return Diagnosis("origin", "watch", f"{answered}; check --site, or name a page with --path")
    return Diagnosis("origin", "ok", answered)


async def _bypass_secret(host: Host, path: str, headers: dict[str, str]) -> Diagnosis:
    name, where = "bypass_secret", host.upstream
    bare = await _ask_upstream(host, path, headers)
    if not bare.status:
        return Diagnosis(name, "bad", f"{where}: {bare.error}; check the site's hosts")
    if not host.headers:
        if bare.status in TURNED_AWAY:
            fix = "let them in by a secret header, and name it in `headers`"
            level: Level = "bad" if isinstance(host, Site) else "watch"  # an API's / may be shut
            return Diagnosis(name, level, f"{where} gives our requests {bare.status}; {fix}")
        return Diagnosis(name, "ok", f"{where} needs none")
    keyed = await _ask_upstream(host, path, headers | _secrets(host))
    names = ", ".join(host.headers)
    if keyed.status in (0, *TURNED_AWAY):
        answer = keyed.status or keyed.error
        return Diagnosis(name, "bad", f"{where} gives {answer} despite {names}; check its value")
    needed = "and needs it" if bare.status in TURNED_AWAY else "though it answers without it too"
    return Diagnosis(name, "ok", f"{where} accepts {names}, {needed}")


async def _render_loop(site: Site, path: str, own: SiteReply) -> Diagnosis:
    """Check that the origin does not lead back to us, which would render a snapshot again."""
    name, crawler = "render_loop", {"User-Agent": CRAWLER} | _secrets(site)
    marked = await _ask_upstream(site, path, crawler | {LOOP_HEADER: "1"})
    person = await _ask_upstream(site, path, {"User-Agent": PERSON} | _secrets(site))
    if LOOP_DETECTED in (person.status, own.status, marked.status):
        fix = "set --origin to the address behind it"
        return Diagnosis(name, "bad", f"{site.origin} forwards requests back to us; {fix}")
    if own.is_ours or marked.is_ours:
        fix = f"name the address behind it, or let requests with {LOOP_HEADER} through"
        return Diagnosis(name, "bad", f"{site.origin} sends our own requests back to us; {fix}")
    if (await _ask_upstream(site, path, crawler)).is_ours:
        advice = f"that is safe only while it lets requests with {LOOP_HEADER} through"
        return Diagnosis(name, "watch", f"{site.origin} sends crawlers to us; {advice}")
    return Diagnosis(name, "ok", f"{site.origin} does not lead back to us")


async def _shared_cache(site: Site, path: str) -> Diagnosis:
    """Check that no cache in front gives a person a crawler's answer, or the reverse."""
    name = "cdn"
    if site.url in (site.origin, FOLDER_TRIAL_URL):
        return Diagnosis(name, "skipped", "there is no public URL in front of the origin")

    async def in_turn(*agents: str) -> list[SiteReply]:
        # A URL that no cache has seen, but that has the page's key.
        unseen = f"{'&' if '?' in path else '?'}utm_source=doctor-{secrets.token_hex(4)}"
        return [await _ask(site.url.text + path + unseen, {"User-Agent": it}) for it in agents]

    # Twice, because many caches keep only what is asked for a second time.
    crawler, _, then_person = await in_turn(CRAWLER, CRAWLER, PERSON)
    if not crawler.status:
        return Diagnosis(name, "watch", f"{site.url} cannot be checked from here: {crawler.error}")
    *_, then_crawler = await in_turn(PERSON, PERSON, CRAWLER)
    fix = "make the cache in front bypass crawlers"
    if then_person.is_ours:
        return Diagnosis(name, "bad", f"{site.url} gave a person a crawler's page; {fix}")
    if not crawler.is_ours:
        why = "it is not routed to us yet, or it verifies crawlers, or strips Cache-Status"
        return Diagnosis(name, "watch", f"{site.url} did not give a crawler our answer: {why}")
    if not then_crawler.is_ours:
        return Diagnosis(name, "bad", f"{site.url} gave a crawler a person's shell; {fix}")
    return Diagnosis(name, "ok", f"{site.url} keeps crawlers' and people's pages apart")


def _secrets(host: Host) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in host.headers.items()}


async def _ask_upstream(host: Host, path: str, headers: dict[str, str]) -> SiteReply:
    public = {"Host": host.url.authority, "X-Forwarded-Proto": host.url.scheme}
    return await _ask(host.upstream.text + path, headers | public, host)


async def _ask(url: str, headers: dict[str, str], upstream_of: Host | None = None) -> SiteReply:
    target = URL(url)
    server_name = upstream_of.server_name if upstream_of else target.host
    try:
        async with (
            open_session(timeout=aiohttp.ClientTimeout(REQUEST_SECONDS)) as session,
            session.get(
                target,
                headers=headers,
                allow_redirects=False,
                ssl=tls_context(upstream_of and upstream_of.ca_file),
                server_hostname=server_name if target.scheme == "https" else None,
            ) as response,
        ):
            caches = ",".join(response.headers.getall("Cache-Status", ())).split(",")
            return SiteReply(
                response.status, any(it.strip().startswith("prerender;") for it in caches)
            )
    except aiohttp.ClientConnectorError as error:  # its own text describes our TLS context
        cause = error.os_error
        is_system = cause.errno and not isinstance(cause, ssl.SSLError | socket.gaierror)
        return SiteReply(0, error=os.strerror(cause.errno or 0) if is_system else str(cause))
    except (aiohttp.ClientError, TimeoutError) as error:
        return SiteReply(0, error=str(error) or f"no answer within {REQUEST_SECONDS}s")
