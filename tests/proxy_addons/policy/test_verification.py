import socket

import pytest

from prerender_core.crawlers.known import Proof
from proxy_addons.policy.verification import Resolver, Verifier
from tests.kit.waiting import eventually

NAMES = {"192.0.2.1": "a.bot.example", "192.0.2.2": "a.bot.example", "192.0.2.3": "notbot.example"}


def name_of(address):
    if address not in NAMES:
        raise socket.herror(2 if address == "192.0.2.5" else 1, "try again, or no such host")
    return NAMES[address]


@pytest.mark.parametrize(
    ("last", "is_impostor"), [(1, False), (2, True), (3, True), (4, True), (5, False)]
)
async def test_a_name_must_be_the_crawlers_and_resolve_back(clock, last, is_impostor):
    verifier = Verifier(clock, Resolver(name_of, lambda _: ["192.0.2.1", "192.0.2.3"]))
    claim = (Proof(domains=("bot.example",)), f"192.0.2.{last}")

    assert not verifier.is_impostor(*claim)
    await eventually(lambda: not verifier._checks)
    assert verifier.is_impostor(*claim) is is_impostor
    await verifier.close()


async def test_an_impostor_is_treated_as_a_person(alone, origin):
    origin.serve("/ranges", {"prefixes": [{"ipv4Prefix": "192.0.2.0/24"}]})
    crawlers = {"verify": True, "extra": [{"name": "shopbot", "ranges": f"{origin.url}/ranges"}]}
    proxy = await alone(crawlers=crawlers, proxy={"trusted_proxies": "127.0.0.1"})

    async def is_person(address):
        return not (await proxy.crawl("/", agent="ShopBot", x_forwarded_for=address)).cache_status

    assert not await is_person("192.0.2.7")
    await eventually(lambda: is_person("203.0.113.9"))
    assert not await is_person("192.0.2.7")
    assert origin.hits("/ranges") == 1
