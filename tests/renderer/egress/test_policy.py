"""The policy is asked about these addresses. Nothing here dials them."""

import pytest

from prerender_core.egress import is_listed, may_dial
from prerender_core.settings.rendering import AllowedHost

PRIVATE = """
    0.0.0.0 127.0.0.1 127.9.9.9 10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 169.254.169.254
    168.63.129.16 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 fec0::1 ff0e::1
    ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1
"""


def allowing(*entries):
    return [AllowedHost.parse(entry) for entry in entries]


@pytest.mark.parametrize("address", PRIVATE.split())
def test_an_address_that_is_not_public_is_refused(address):
    assert not may_dial(address, 80, [])


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:4700::1", "64:ff9b::5db8:d822"])
def test_a_public_address_is_allowed(address):
    assert may_dial(address, 443, [])


def test_an_operator_allows_networks_and_ports():
    allowed = allowing("10.1.0.0/16", "[fd00::5]:8080", "http://127.0.0.2:3000")
    assert may_dial("10.1.2.3", 80, allowed)
    assert may_dial("::ffff:10.1.2.3", 80, allowed)
    assert may_dial("fd00::5", 8080, allowed)
    assert may_dial("127.0.0.2", 3000, allowed)
    assert not may_dial("10.2.0.1", 80, allowed)
    assert not may_dial("fd00::5", 22, allowed)
    assert not may_dial("127.0.0.2", 6379, allowed)


def test_an_operator_vouches_for_names():
    allowed = allowing("API.internal:8080", "*.svc.local")
    assert is_listed("api.internal", 8080, allowed)
    assert is_listed("stock.svc.local", 80, allowed)
    assert not is_listed("api.internal", 80, allowed)
    assert not is_listed("notsvc.local", 80, allowed)
