"""Binds the gRPC server, and adds health and reflection to our services."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from control.rpc.audit import Audited
from control.rpc.interceptor import AuthInterceptor
from control.rpc.nodes import EdgeServicer, RenderServicer
from control.rpc.service import CameraServicer, ManagementServicer
from prerender_core.listening import listen_on
from prerender_core.rpc import KEEPALIVE_MS, SHARED_OPTIONS, server_credentials
from prerender_core.settings.services import ControlSettings
from prerender_core.settings.values import Address
from protos import admin_pb2_grpc, edge_pb2_grpc, render_pb2_grpc, service_pb2_grpc

SERVICES = [f"prerender.v1.{name}" for name in ("Admin", "Camera", "Edge", "Management", "Render")]
SHUTDOWN_GRACE = 1.0

_OPTIONS = (
    *SHARED_OPTIONS,
    ("grpc.so_reuseport", 0),  # or a second control plane would silently share the port
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
)


@asynccontextmanager
async def serving(
    control: ControlSettings,
    token: str,
    admin: Audited,
    edge: EdgeServicer,
    render: RenderServicer,
    management: ManagementServicer,
    camera: CameraServicer,
) -> AsyncIterator[Address]:
    """Serve gRPC, and yield the address that was bound."""
    server = grpc.aio.server(interceptors=[AuthInterceptor(token)], options=_OPTIONS)
    admin_pb2_grpc.add_AdminServicer_to_server(cast(admin_pb2_grpc.AdminServicer, admin), server)
    edge_pb2_grpc.add_EdgeServicer_to_server(edge, server)
    render_pb2_grpc.add_RenderServicer_to_server(render, server)
    service_pb2_grpc.add_ManagementServicer_to_server(management, server)
    service_pb2_grpc.add_CameraServicer_to_server(camera, server)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    for service in SERVICES:
        await checks.set(service, health_pb2.HealthCheckResponse.SERVING)
    listed = [*SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(listed, server)

    listen = control.listen
    # gRPC reports a failed bind with a page of its own log, and without the cause.
    listen_on(listen, "--control-listen").close()
    if control.tls:
        port = server.add_secure_port(str(listen), server_credentials(control.tls))
    else:
        port = server.add_insecure_port(str(listen))
    await server.start()
    try:
        yield Address(listen.host, port)
    finally:
        await checks.enter_graceful_shutdown()
        await server.stop(SHUTDOWN_GRACE)
