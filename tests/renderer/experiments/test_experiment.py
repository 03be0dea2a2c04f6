"""Experiments on real renders."""

import asyncio

import pytest

from protos.inputs_pb2 import Experiment
from tests.kit.browser import app

pytestmark = pytest.mark.asyncio(loop_scope="module")

PRODUCT = {"name": "Blue mug", "price": 121.5, "stock": 41, "views": 7, "rank": 9, "visitors": 2}
SCRIPT = """
const p = await get("/api/mug");
console.debug(p.rank);
show(`<h1>${p.name}</h1>${p.price.toFixed(2)} EUR` + (p.stock < 5 ? " Nearly gone" : "")
     + (p.visitors > 15 ? " Popular" : ""));
"""


async def experiment(studio, seen, *suspects):
    """Returns the findings, and the names of the fields that they clear."""
    names = seen.result.observations.record.field_names
    asked = Experiment(suspects=[number for number, name in names.items() if name in suspects])
    found = await studio.engine.experiment([seen.rendering], asked, lambda: asyncio.sleep(0))
    return found, {names[number] for number in found.hidden}


async def test_a_counter_is_told_from_a_threshold_without_asking_the_origin(studio):
    studio.configure(serve={"patch": False})
    studio.origin.serve("/api/mug", PRODUCT)
    seen = await studio.show(app(SCRIPT), "/mug")
    assert (await experiment(studio, seen))[1] == {"views"}
    assert (await experiment(studio, seen, "rank", "stock"))[1] == {"views", "rank"}
    assert (studio.origin.hits("/api/mug"), studio.origin.hits("/mug")) == (1, 1)


async def test_nothing_is_learned_from_a_page_that_differs_by_itself(studio):
    studio.origin.serve("/api/mug", PRODUCT)
    seen = await studio.show(
        app(SCRIPT + "app.append(` Lucky number ${crypto.randomUUID()}`)"), "/mug"
    )
    found, hidden = await experiment(studio, seen)
    assert (found.failure, hidden) == ("unsteady", set())


async def test_a_script_that_is_prefetched_for_another_page_is_no_input(studio):
    studio.origin.serve("/api/mug", PRODUCT)
    studio.origin.serve("/later.js", "later()", content_type="text/javascript")
    head = "<link rel=prefetch as=script crossorigin href=/later.js>"
    seen = await studio.show(app(SCRIPT + "await sleep(200)", head=head), "/mug")
    record = seen.result.observations.record
    assert studio.origin.hits("/later.js")
    assert [made.url.rpartition("test")[2] for made in record.inputs] == ["/mug", "/api/mug"]
    assert not record.scripts
