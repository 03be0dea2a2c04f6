"""What can be checked of deploy/ without a container engine or a cluster."""

import re
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from prerender_core.settings.loading import load_settings
from prerender_core.telemetry.catalogue import BACKLOG_SECONDS
from tests.kit.services import find_program

DEPLOY = Path(__file__).parents[2] / "deploy"
IMAGE_ENVIRONMENT = dict(re.findall(r"(PRERENDER_\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text()))


@pytest.mark.parametrize("name", ["single.yaml", "cluster.yaml"])
def test_every_compose_service_gets_valid_settings(name):
    values = {"SITE": "https://shop.example", "ORIGIN": "http://shop:3000"}
    text = (DEPLOY / "compose" / name).read_text()
    text = re.sub(r"\$\{(\w+)[^}]*\}", lambda found: values.get(found[1], "secret"), text)
    services = YAML(typ="safe").load(text)["services"]
    ours = [service for service in services.values() if service["image"] == "prerender-proxy"]
    assert ours
    for service in ours:
        settings = load_settings(environment=IMAGE_ENVIRONMENT | service["environment"])
        assert settings.served.all
        assert {address.host for address in settings.control.address or ()} <= services.keys()


def test_the_kubernetes_manifests_agree_with_the_settings_and_the_metrics():
    folder = DEPLOY / "kubernetes"
    secrets = {"PRERENDER_STORE__URL": "postgresql://db/x", "PRERENDER_REDIS__URL": "redis://redis"}
    settings = load_settings(folder / "prerender.yaml", environment=IMAGE_ENVIRONMENT | secrets)
    probed = re.findall(r"port: (\d+)", (folder / "pod.yaml").read_text())
    assert set(probed) == {str(settings.monitoring.listen.port)}
    assert f"targetPort: {settings.proxy.listen.port}" in (folder / "proxy.yaml").read_text()
    assert f"name: {settings.control.target[0].host}\n" in (folder / "control.yaml").read_text()
    assert f"name: {BACKLOG_SECONDS.name}}}" in (folder / "renderer.yaml").read_text()


def test_the_alert_rules_fire_when_they_should():
    command = [find_program("promtool"), "test", "rules", DEPLOY / "alerts.test.yml"]
    tested = subprocess.run(command, capture_output=True, text=True, check=False)
    assert tested.returncode == 0, tested.stdout + tested.stderr
