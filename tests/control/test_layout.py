"""What import-linter cannot see of the control plane's layers."""

import re
from pathlib import Path

import pytest

import control

ROOT = Path(control.__file__).parent


@pytest.mark.parametrize(
    ("use", "packages"),
    [
        pytest.param(r"\btx\.db\b|\btargets\.select\(", {"db"}, id="only db holds SQL"),
        pytest.param(r"\b(row|target)\._replace\(", {"model"}, id="only model changes a row"),
    ],
)
def test_a_rule_has_one_owner(use, packages):
    users = [file for file in ROOT.rglob("*.py") if re.search(use, file.read_text())]
    assert {file.relative_to(ROOT).parts[0] for file in users} == packages


def test_reports_only_read():
    for file in (ROOT / "reports").rglob("*.py"):
        assert not re.search(r"store\.(write|walk)\(", file.read_text()), file
