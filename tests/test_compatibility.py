"""What a release offered still works: its commands, settings, metrics, gRPC and Python names.

scripts/record_release.py wrote each file while it ran on that release. The settings files are the
examples in its docs and one with every key, each with the values that it read there.
"""

import json

import pytest

from prerender_core.settings.loading import check_settings, parse_yaml
from scripts.public_surface import surface
from tests.kit.releases import FOLDER, releases_with

pytestmark = pytest.mark.parametrize("release", releases_with(".surface.txt"))


def test_nothing_that_it_offered_has_gone_or_changed(release):
    promised = set((FOLDER / f"{release}.surface.txt").read_text().splitlines())
    assert sorted(promised - surface(with_imports=True)) == []


def test_its_settings_files_mean_what_they_did(release):
    for example in json.loads((FOLDER / f"{release}.settings.json").read_text()):
        settings = check_settings(parse_yaml("example", example["file"]))
        assert settings.model_dump(mode="json", exclude_unset=True) == example["values"]
