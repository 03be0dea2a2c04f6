import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from prerender_core.errors import OperatorError
from prerender_core.rpc import bearer
from protos import admin_pb2, admin_pb2_grpc, edge_pb2, edge_pb2_grpc, render_pb2_grpc
from tests.kit.control import TOKEN


def list_services(channel, metadata):
    request = reflection_pb2.ServerReflectionRequest(list_services="")
    stub = reflection_pb2_grpc.ServerReflectionStub(channel)
    return stub.ServerReflectionInfo(iter([request]), metadata=metadata).read()


@pytest.mark.parametrize("metadata", [(), bearer("wrong")])
async def test_every_service_but_health_needs_the_token(control, metadata):
    channel = control.channel
    for call in (
        admin_pb2_grpc.AdminStub(channel).Pause(admin_pb2.PauseRequest(), metadata=metadata),
        edge_pb2_grpc.EdgeStub(channel).ReportVisits(
            edge_pb2.ReportVisitsRequest(), metadata=metadata
        ),
        render_pb2_grpc.RenderStub(channel).Work(metadata=metadata).read(),
        list_services(channel, metadata),
    ):
        with pytest.raises(grpc.aio.AioRpcError) as refusal:
            await call
        assert refusal.value.code() is grpc.StatusCode.UNAUTHENTICATED
    health = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING
    assert not (await control.status()).paused


async def test_reflection_lists_the_services(control):
    listed = (await list_services(control.channel, bearer(TOKEN))).list_services_response.service
    ours = {service.name for service in listed if service.name.startswith("prerender.")}
    names = ("Admin", "Camera", "Edge", "Management", "Render")
    assert ours == {f"prerender.v1.{name}" for name in names}


async def test_bad_requests_get_their_own_status_codes(control):
    for method, fields, code, words in [
        ("Explain", {"url": "shoes"}, "INVALID_ARGUMENT", "not an http or https URL"),
        (
            "Purge",
            {"url": "https://other.example/"},
            "INVALID_ARGUMENT",
            "not one of the configured",
        ),
        ("RenderNow", {"url": "/app.js"}, "INVALID_ARGUMENT", "is an asset"),
        ("RenderNow", {"url": "/", "device": "tv"}, "INVALID_ARGUMENT", "not a device"),
        ("Rollback", {"route": "default"}, "INVALID_ARGUMENT", "the time to go back to"),
        ("ReleaseRoute", {"route": "nope"}, "NOT_FOUND", "the routes are default"),
        ("GetSnapshot", {"url": "/"}, "NOT_FOUND", "has no desktop page"),
        ("RefreshSitemaps", {}, "NOT_FOUND", "no sitemap is followed"),
    ]:
        with pytest.raises(grpc.aio.AioRpcError, match=words) as refusal:
            await control.admin(method, **fields)
        assert refusal.value.code().name == code


async def test_a_second_control_plane_cannot_share_the_port(control, start_control):
    with pytest.raises(OperatorError, match=r"already in use; .* with --control-listen"):
        await start_control(control={"listen": str(control.plane.address)})
