"""What can be checked of deploy/ without a container engine or a cluster."""

import json
import re
import socket
import subprocess
from pathlib import Path

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from ruamel.yaml import YAML

from prerender_core.rpc import CLIENT_OPTIONS
from prerender_core.settings.loading import load_settings
from prerender_core.telemetry.catalogue import BACKLOG_SECONDS
from tests.kit.services import find_program, free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
_DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
IMAGE_ENVIRONMENT = dict(re.findall(r'(PRERENDER_\w+)="?([^"\n]+)', _DOCKERFILE))


def test_a_mounted_file_overrides_the_image(tmp_path):
    (file := tmp_path / "prerender.yaml").write_text("renderer: {sandbox: true}")
    assert not load_settings(environment=IMAGE_ENVIRONMENT).renderer.sandbox
    settings = load_settings(file, environment=IMAGE_ENVIRONMENT)
    assert (settings.renderer.sandbox, str(settings.proxy.listen)) == (True, "0.0.0.0:8080")


@pytest.mark.parametrize("name", ["single.yaml", "cluster.yaml"])
def test_every_compose_service_gets_valid_settings_and_only_its_secrets(name):
    values = {"SITE": "https://shop.example", "ORIGIN": "http://shop:3000"}
    text = re.sub(
        r"\$\{(\w+)(?:-([^}]*)|[^}]*)\}",
        lambda found: found[2] or values.get(found[1], found[1]),
        (DEPLOY / "compose" / name).read_text(),
    )
    services = YAML(typ="safe").load(text)["services"]
    ours = [service for service in services.values() if service["image"] == "prerender-proxy"]
    assert ours
    for service in ours:
        [role], environment = service.get("command", ["up"]), service["environment"]
        settings = load_settings(environment=IMAGE_ENVIRONMENT | environment)
        assert settings.served.all
        assert {address.host for address in settings.control.address or ()} <= services.keys()
        assert bool(settings.proxy.trusted_proxies) == (role in ("up", "proxy"))
        assert bool(settings.store.url or settings.redis.url) == (role in ("control", "proxy"))
        assert (environment["PRERENDER_TOKEN"] == "PRERENDER_TOKEN") == (role in ("up", "control"))


def test_the_kubernetes_manifests_agree_with_the_settings_and_the_metrics():
    folder = DEPLOY / "kubernetes"
    # With no store's URL, as a renderer reads it.
    settings = load_settings(folder / "prerender.yaml", environment=IMAGE_ENVIRONMENT)
    pod, renderer = ((folder / name).read_text() for name in ("pod.yaml", "renderer.yaml"))
    assert set(re.findall(r"port: (\d+)", pod)) == {str(settings.monitoring.listen.port)}
    assert f"targetPort: {settings.proxy.listen.port}" in (folder / "proxy.yaml").read_text()
    assert f"name: {settings.control.target[0].host}\n" in (folder / "control.yaml").read_text()
    assert f"name: {BACKLOG_SECONDS.name}}}" in renderer
    secrets = re.findall(r"secret\w*Ref: (.*)", pod + renderer)
    assert secrets == ["{name: prerender-tokens, key: renderer}"]


async def test_a_plane_is_reached_although_its_name_also_lists_pods_that_are_not_ready(control):
    """The headless Service publishes them: one has no listener yet, and one does not answer."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = free_port(), silent.getsockname()[1], control.plane.address.port
        addresses = ",".join(f"127.0.0.1:{port}" for port in ports)
        async with grpc.aio.insecure_channel(f"ipv4:{addresses}", CLIENT_OPTIONS) as channel:
            reply = await HealthStub(channel).Check(HealthCheckRequest(), timeout=30)
    assert reply.status == reply.SERVING


def test_the_adapters_query_gives_one_value_for_several_planes(tmp_path):
    manual = (DEPLOY.parent / "docs/deploy.md").read_text()
    [rule] = YAML(typ="safe").load(re.search("externalRules:[^`]*", manual)[0])["externalRules"]
    assert (rule["seriesQuery"], rule["resources"]) == (BACKLOG_SECONDS.name, {"namespaced": False})
    # As the adapter fills it in, for an autoscaler that has no selector.
    query = rule["metricsQuery"].replace("<<.Series>>", BACKLOG_SECONDS.name)
    query = query.replace("<<.LabelMatchers>>", "")
    series = [
        {"series": f'{BACKLOG_SECONDS.name}{{instance="{plane}"}}', "values": value}
        for plane, value in (("a", "1800"), ("b", "1790"))
    ]
    expected = [{"expr": query, "exp_samples": [{"labels": "{}", "value": 1800}]}]
    tests = {"tests": [{"input_series": series, "promql_expr_test": expected}]}
    (file := tmp_path / "adapter.yml").write_text(json.dumps(tests))
    passes_promtool(file)


def test_the_alert_rules_fire_when_they_should():
    passes_promtool(DEPLOY / "alerts.test.yml")


def passes_promtool(file):
    command = [find_program("promtool"), "test", "rules", file]
    tested = subprocess.run(command, capture_output=True, text=True, check=False)
    assert tested.returncode == 0, tested.stdout + tested.stderr
