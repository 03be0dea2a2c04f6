import re

from control.console.gateway import METHODS
from control.console.server import STATIC
from control.model.target import State
from control.model.traffic import VIEWS


def test_even_branches_that_no_test_reaches_read_only_what_is_declared():
    """The scripts' own names are camelCase, so one in snake_case belongs to the API."""
    messages, declared = {method.output_type for method in METHODS.values()}, set()
    while messages:
        fields = [field for field in messages.pop().fields if field.full_name not in declared]
        declared |= {field.full_name for field in fields}
        messages |= {field.message_type for field in fields if field.message_type}
    names = {name.rpartition(".")[2] for name in declared} | {*VIEWS, *State}
    scripts = "".join(script.read_text() for script in STATIC.rglob("*.js"))

    assert set(re.findall(r"\.([a-z]+_[a-z0-9_]+)", scripts)) - names == set()
    assert set(re.findall(r"^  (\w+):", (STATIC / "states.js").read_text(), re.M)) == set(State)
    assert set(re.findall(r"\bseries\.([a-z_]+)\b", scripts)) - {"title", "lines"} <= set(VIEWS)
    assert set(re.findall(r'\b(?:call|callAll|stream|walk)\("(\w+)"', scripts)) <= set(METHODS)
