import asyncio
import re
from pathlib import Path

import grpc
import pytest
import trustme
from structlog.testing import capture_logs

from prerender_core.errors import OperatorError
from prerender_core.rpc import bearer, open_channel
from prerender_core.settings.services import TlsSettings
from prerender_core.tokens import token_for
from protos import admin_pb2 as pb
from protos import edge_pb2
from protos.admin_pb2_grpc import AdminStub
from protos.edge_pb2_grpc import EdgeStub
from protos.render_pb2_grpc import RenderStub
from tests.kit.control import TOKEN
from tests.kit.renderer import ScriptedRenderer, page
from tests.kit.storefront import sqlite_only

PROXY, RENDERER = (token_for(role, TOKEN) for role in ("proxy", "renderer"))


async def code_of(call):
    with pytest.raises(grpc.aio.AioRpcError) as refusal:
        await call
    return refusal.value.code().name


@sqlite_only
async def test_a_roles_token_does_its_own_work_and_nothing_else(control):
    for method in pb.DESCRIPTOR.services_by_name["Admin"].methods:
        for token in (PROXY, RENDERER):
            call = control.channel.unary_unary(f"/prerender.v1.Admin/{method.name}")
            assert await code_of(call(b"", metadata=bearer(token))) == "PERMISSION_DENIED"

    edge, visits = EdgeStub(control.channel), edge_pb2.ReportVisitsRequest()
    await edge.ReportVisits(visits, metadata=bearer(PROXY))
    await edge.Heartbeat(edge_pb2.NodeReport(name="r"), metadata=bearer(RENDERER))
    async with ScriptedRenderer(control.plane.address, RENDERER):
        pass
    work = RenderStub(control.channel).Work(metadata=bearer(PROXY))
    for call in (work.read(), edge.ReportVisits(visits, metadata=bearer(RENDERER))):
        assert await code_of(call) == "PERMISSION_DENIED"

    renamed = PROXY.replace("proxy", "operator:eve")
    status = AdminStub(control.channel).GetStatus(pb.GetStatusRequest(), metadata=bearer(renamed))
    assert await code_of(status) == "UNAUTHENTICATED"
    with pytest.raises(OperatorError, match="token of proxy, not of renderer"):
        token_for("renderer", PROXY)


async def test_changes_are_recorded_with_who_made_them_and_reads_are_not(control):
    ana = (*bearer(token_for("operator:ana", TOKEN)), ("prerender-client", "ana@laptop"))
    with capture_logs() as lines:
        await AdminStub(control.channel).Purge(pb.PurgeRequest(url="/a"), metadata=ana)
    await control.status()
    await control.admin("Invalidate", scope="all", preview=True)
    secret = "[{url: 'https://shop.example', origin: 'http://127.0.0.1:1', headers: {K: hunter2}}]"
    await code_of(
        control.admin("UpdateSettings", set={"sites": secret, "origin": "~", "site": "~"})
    )

    first = await control.admin("ListChanges", page_size=1)
    second = await control.admin("ListChanges", page_size=1, page_token=first.next_page_token)
    [refused], [purge] = first.changes, second.changes
    assert (purge.by, purge.method, purge.request) == ("operator:ana", "Purge", '{"url": "/a"}')
    assert purge.client == "ana@laptop (127.0.0.1)"
    assert [line["by"] for line in lines if line["event"] == "admin_call"] == ["operator:ana"]
    assert (refused.by, refused.outcome[:20]) == ("admin", "sites holds a secret")
    assert "hunter2" not in str(refused)
    assert not second.next_page_token
    assert await code_of(control.admin("ListChanges", page_token="junk")) == "INVALID_ARGUMENT"


@sqlite_only
async def test_with_tls_only_a_client_with_a_certificate_gets_in(start_control, tmp_path):
    authority = trustme.CA()
    ca, server, client = (tmp_path / f"{name}.pem" for name in ("ca", "server", "client"))
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("control.test").private_key_and_cert_chain_pem.write_to_path(server)
    authority.issue_cert("proxy.test").private_key_and_cert_chain_pem.write_to_path(client)
    trusting = {"ca_file": ca, "server_name": "control.test"}
    tls = trusting | {"cert_file": server, "client_ca_file": ca, "client_cert_file": client}

    control = await start_control(control={"tls": tls})

    assert (await control.status()).total == 0
    for lacking in (None, TlsSettings(**trusting)):
        async with open_channel(control.plane.address, lacking) as channel:
            call = AdminStub(channel).GetStatus(pb.GetStatusRequest(), metadata=bearer(TOKEN))
            assert await code_of(call) == "UNAVAILABLE"
    with pytest.raises(OperatorError, match=r"control\.tls: .*not a readable, matching pair"):
        await start_control(control={"tls": {"cert_file": server, "key_file": client}})


@sqlite_only
async def test_the_grpcurl_examples_in_the_docs_work(control):
    await control.render("/products/1", page())
    await control.mark_changed("/products/1")
    manual = (Path(__file__).parents[3] / "docs/api.md").read_text()
    script = f"CONTROL={control.plane.address} TOKEN={TOKEN}\n"
    script += "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL))

    shell = await asyncio.create_subprocess_exec(
        "sh", "-ec", script, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    output = (await shell.communicate())[0].decode()

    assert shell.returncode == 0, output
    for expected in ("Admin.GetStatus", "SERVING", "changed_waiting", "change_found", "grpcurl"):
        assert expected in output
