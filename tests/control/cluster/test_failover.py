"""Clients with several addresses, and TLS between machines."""

import grpc
import pytest
import trustme

from prerender_core.errors import OperatorError
from prerender_core.rpc import bearer, open_channel
from prerender_core.settings.loading import check_settings
from prerender_core.settings.services import TlsSettings
from prerender_core.settings.values import Addresses
from protos.admin_pb2 import GetStatusRequest
from protos.admin_pb2_grpc import AdminStub
from tests.kit.control import TOKEN
from tests.kit.services import free_port
from tests.kit.system import prerender
from tests.kit.waiting import eventually


async def is_answered(channel):
    try:
        await AdminStub(channel).GetStatus(GetStatusRequest(), metadata=bearer(TOKEN), timeout=20)
    except grpc.aio.AioRpcError:
        return False
    return True


@pytest.mark.parametrize("written", [["a:1", "b:2"], "a:1,b:2", " a:1, b:2, a:1, "])
def test_addresses_are_a_list_or_have_commas(written):
    assert str(check_settings({"control": {"address": written}}).control.target) == "a:1,b:2"


@pytest.mark.parametrize("written", [[], "a:1,b", ","])
def test_each_address_is_checked(written):
    with pytest.raises(OperatorError, match="is not HOST:PORT"):
        check_settings({"control": {"address": written}})


async def test_a_channel_follows_whichever_plane_is_alive(a, b):
    addresses = Addresses.parse([f"localhost:{it.plane.address.port}" for it in (a, b)])
    async with open_channel(addresses) as channel:
        for control in (a, b, a):
            await control.__aexit__()
            await eventually(lambda: is_answered(channel))
            assert all([await is_answered(channel) for _ in range(5)])
            await control.__aenter__()


async def test_a_command_uses_the_first_plane_that_answers(a, tmp_path):
    addresses = f"127.0.0.1:{free_port()},{a.plane.address},127.0.0.1:{free_port()}"
    env = {"PRERENDER_TOKEN": TOKEN}
    assert (await prerender("pause", "--control", addresses, cwd=tmp_path, env=env)).status == 0
    assert (await a.status()).paused


async def test_only_clients_with_a_certificate_get_through_tls(start_control, tmp_path):
    def saved(name, blob):
        blob.write_to_path(tmp_path / name)
        return tmp_path / name

    ours, theirs = trustme.CA(), trustme.CA()
    authority = saved("ca.pem", ours.cert_pem)
    server, client, stranger = (
        saved(name, by.issue_cert(name).private_key_and_cert_chain_pem)
        for by, name in ((ours, "control.test"), (ours, "proxy.test"), (theirs, "other.test"))
    )
    good = {"ca_file": authority, "server_name": "control.test", "client_cert_file": client}
    tls = good | {"cert_file": server, "client_ca_file": authority}
    planes = [await start_control(control={"tls": tls}) for _ in range(2)]
    addresses = Addresses(control.plane.address for control in planes)

    async def gets_through(tls):
        async with open_channel(addresses, tls and TlsSettings(**tls)) as channel:
            return await is_answered(channel)

    assert await gets_through(good)
    assert not await gets_through(None)
    assert not await gets_through(good | {"client_cert_file": None})
    assert not await gets_through(good | {"client_cert_file": stranger})
    assert not await gets_through(good | {"server_name": "elsewhere.test"})

    distrusting = {
        "PRERENDER_CONTROL__TLS__CA_FILE": str(saved("other.pem", theirs.cert_pem)),
        "PRERENDER_TOKEN": TOKEN,
    }
    ran = await prerender("status", "--control", str(addresses[0]), cwd=tmp_path, env=distrusting)
    assert "TLS with the control plane" in ran.complaint
    assert "certificate" in ran.complaint.lower()


@pytest.mark.parametrize("listener", ["CONTROL", "CONSOLE"])
async def test_a_listener_off_loopback_needs_a_token(tmp_path, listener):
    # With no database there, it could not get as far as listening even if it did not refuse.
    env = {
        f"PRERENDER_{listener}__LISTEN": "0.0.0.0:0",
        "PRERENDER_STORE__URL": f"postgresql://127.0.0.1:{free_port()}/none",
    }
    command = ("control", "--origin", f"http://127.0.0.1:{free_port()}")
    refused = await prerender(*command, cwd=tmp_path, env=env)
    assert "is off loopback" in refused.complaint
    assert "set PRERENDER_TOKEN" in refused.complaint
    allowed = await prerender(*command, cwd=tmp_path, env=env | {"PRERENDER_TOKEN": TOKEN})
    assert "check store.url" in allowed.complaint
