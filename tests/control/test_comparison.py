import grpc
import pytest

from control.comparison.differences import PageAnswer, differences
from prerender_core.rpc import bearer
from protos.admin_pb2_grpc import AdminStub
from protos.compare_pb2 import CompareRequest
from tests.kit.control import SITE, TOKEN
from tests.kit.origin import ScriptedOrigin
from tests.kit.renderer import gone, page

HTML = """<title>Mug</title><link rel=canonical href=/mug><h1>Blue mug</h1><a href=/cup>£9</a>
<script type=application/ld+json>{"@type": "Offer", "price": 9, "priceCurrency": "GBP"}</script>"""


def between(ours, theirs):
    return {it.field: (it.ours, it.theirs) for it in differences(f"{SITE}/mug", ours, theirs)}


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("<h1>Blue mug", "<script>a</script><h1 id=x>Blue<!-- -->\n<b>mug</b>", {}),
        ("href=/cup", f"href={SITE}/cup#top", {}),
        ("<title>Mug", "<title>Shop", {"title": ("Mug", "Shop")}),
        ("rel=canonical", "rel=next", {"canonical": (f"{SITE}/mug", "")}),
        ("<h1>", "<meta name=robots content=noindex><h1>", {"noindex": ("no", "yes")}),
        ('"price": 9', '"price": 8', {"offers": ("9 GBP", "8 GBP")}),
        ("£9", "£8 today", {"text": ("£9", "£8, today")}),
        ("href=/cup", "href=jug", {"links": (f"{SITE}/cup", f"{SITE}/jug")}),
    ],
)
def test_content_is_compared_and_markup_is_not(old, new, found):
    ours, theirs = (PageAnswer(200, html=it.encode()) for it in (HTML, HTML.replace(old, new)))
    assert between(ours, theirs) == found


def test_redirects_are_compared_by_where_they_lead():
    ours = PageAnswer(301, [("Location", "/a")])
    assert between(ours, PageAnswer(301, [("location", f"{SITE}/a")], b"Moved")) == {}
    assert between(ours, PageAnswer(200)) == {"status": (f"301 to {SITE}/a", "200")}


async def test_a_sample_covers_every_route_and_says_what_it_could_not_compare(start_control):
    async def compare(**fields):
        call = AdminStub(control.channel).Compare(CompareRequest(**fields), metadata=bearer(TOKEN))
        return {it.url.removeprefix(SITE): it async for it in call}

    async with ScriptedOrigin() as old:
        control = await start_control(routes=[{"name": "news", "prefix": "/news"}])
        with pytest.raises(grpc.aio.AioRpcError, match=r"set old_service\.url"):
            await compare()
        control.change_settings(old_service={"url": old.url, "token": "s3cret"})
        old.serve("*", HTML)
        old.serve(f"/{SITE}/refused", "", status=401)
        for path in ("/news", "/a", "/b", "/refused"):
            await control.render(path, page(HTML))
        assert "/news" in await compare(sample=2)

        await control.renderer(script=lambda job, device: gone(by_script=True))
        found = await compare(urls=["/a", "/refused", "/unrendered", "/b?token=1"])
    outcomes = [it.outcome for it in found.values()]
    assert outcomes == ["same", "not_compared", "different", "not_compared"]
    assert not any("token" in seen.target for seen in old.requests)
    assert "check old_service.token" in found["/refused"].reason
    assert [(it.ours, it.theirs) for it in found["/unrendered"].differences] == [("404", "200")]
    assert "s3cret" not in str(await control.admin("ListSettings", prefix="old_service"))
