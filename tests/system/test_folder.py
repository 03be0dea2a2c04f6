from tests.kit.browser import app
from tests.kit.system import PERSON, System


async def test_a_folder_is_served_to_people_and_rendered_for_crawlers(tmp_path):
    (dist := tmp_path / "dist").mkdir()
    (dist / "index.html").write_text(app("show(await (await fetch('/name.txt')).text())"))
    (dist / "name.txt").write_text("Blue mug")
    settings = {"PRERENDER_CONSOLE__LISTEN": "null", "PRERENDER_SERVE__MISS_WAIT": "60s"}
    async with System.up(tmp_path, "./dist", env=settings) as system:
        assert "Blue mug" in (await system.get("/products/1")).text
        assert (await system.get("/products/1", PERSON)).text == (dist / "index.html").read_text()
        assert (await system.admin("explain", "/products/1"))[
            "key"
        ] == "http://localhost/products/1"
