"""A site with one page for each way of getting a price onto a page, and noise in every answer."""

import asyncio
import hashlib
import itertools
import json
import secrets
import time
from collections import Counter, defaultdict

from aiohttp import web

LIBRARY = """
const get = async (url, options) => (await fetch(url, options)).json();
const post = (url, body, headers) =>
  get(url, {method: "POST", headers: {"content-type": "application/json", ...headers},
            body: JSON.stringify(body)});
const show = (p) => (document.getElementById("app").innerHTML =
  `<h1>${p.name}</h1><p class=price>${Number(p.price).toFixed(2)} EUR</p>`
  + (p.stock > 0 && p.stock < 5 ? `<b>only ${p.stock} left</b>` : ""));
const [, way, id] = location.pathname.split("/");
const api = `/api/${way}/${id}`;
const reviews = async () =>
  document.body.append((await get(`/api/reviews/${id}`)).text);
"""
# Each is the body of an async function.
SCRIPTS = {
    "plain": "show(await get(api))",
    "html": "await reviews()",
    "inline": "show(STATE); await reviews()",
    "attribute": "show(app.dataset); await reviews()",
    "search": "show((await post('/1/indexes/shop/query', {query: way + '/' + id})).hits[0])",
    "persisted": """
        const hash = {persistedQuery: {version: 1, sha256Hash: "ab12"}};
        const ask = {operationName: "Product", variables: {key: way + "/" + id}, extensions: hash};
        let answer = await post("/graphql", ask);
        if (answer.errors) answer = await post("/graphql", {...ask, query: "query Product { p }"});
        show(answer.data.product)""",
    "elsewhere": "show(await get(`OTHER${api}?api_key=hunter2`))",
    "token": """
        const {access_token} = await post("/oauth/token", {});
        show(await get(api, {headers: {Authorization: `Bearer ${access_token}`}}))""",
    "cookie": "show(await get(api))",
    "signed": "const t = Date.now(); show(await get(`${api}?t=${t}&sig=${t % 9973}`))",
    "stamped": "const t = Date.now(); show(await get(`${api}?t=${t}&x=${t % 9973}`))",
    "large": "show(await get(api))",
    "header": """
        const answer = await fetch(api);
        show({...await answer.json(), price: answer.headers.get("x-price")})""",
    "socket": """
        new WebSocket(location.origin.replace("http", "ws") + api).onmessage =
          (event) => show(JSON.parse(event.data))""",
    "events": "new EventSource(api).onmessage = (event) => show(JSON.parse(event.data))",
    "jsonp": """
        window.got = show;
        document.head.appendChild(document.createElement("script")).src = `${api}.js`""",
    "worker": """
        const code = `fetch("${location.origin}${api}").then((r) => r.json()).then(postMessage)`;
        new Worker(URL.createObjectURL(new Blob([code]))).onmessage = (e) => show(e.data)""",
    "beacon": """
        await post("/api/views", {id});
        await post("/graphql", {query: "mutation { seen }"});
        await post("/api/b", {id});
        show(await get(api))""",
    "vat": "const p = await get(api); show({...p, price: p.price * VAT})",
}
RENDERED_ONLY = {"signed", "stamped", "socket", "events"}


class PriceSite:
    """Page /WAY/N shows `products["WAY/N"]`. `other` is a host that is not the site's."""

    def __init__(self, origin, other):
        self.products = defaultdict(lambda: {"price": 121.5, "stock": 41})
        self.vat = 1
        self.writes = Counter()
        self.tokens = set()
        self.knows_query = False
        self._other = other
        self._views = itertools.count(1)
        origin.handle("*", self._answer)
        other.handle("*", self._answer)

    def product(self, key):
        noise = {"views": next(self._views), "request_id": secrets.token_hex(12)}
        return {"name": f"The {key.replace('/', ' ')} mug"} | self.products[key] | noise

    async def _answer(self, request):
        path = request.path
        if request.method == "POST":
            return web.json_response(self._posted(path, await request.json()))
        if path.startswith("/static/"):
            script = SCRIPTS[path.removeprefix("/static/").removesuffix(".js")]
            script = script.replace("OTHER", self._other.url).replace("VAT", str(self.vat))
            text = f"{LIBRARY}(async () => {{{script}}})()"
            return web.Response(text=text, content_type="text/javascript")
        if path.startswith("/api/"):
            return await self._data(request, path.removeprefix("/api/").removesuffix(".js"))
        return (
            self._document(path[1:]) if path.split("/")[1] in SCRIPTS else web.Response(status=404)
        )

    def _document(self, key):
        way, product = key.partition("/")[0], self.product(key)
        body = {
            "html": f"<h1>{product['name']}</h1><p class=price>{product['price']:.2f} EUR</p>",
            "inline": f"<div id=app></div><script>STATE = {json.dumps(product)}</script>",
            "attribute": "<p id=app data-name='{name}' data-price={price}></p>".format(**product),
        }.get(way, "<div id=app></div>")
        noise = secrets.token_hex(12)
        response = web.Response(
            text=f"""<!doctype html><title>Shop</title><meta name=csrf-token content={noise}>
                <body data-request={noise}>{body}<script src=/static/{way}.js></script>
                <!-- made at {time.time()} -->""",
            content_type="text/html",
        )
        if way == "cookie":
            response.set_cookie("sid", self._new_token(), httponly=True)
        return response

    def _new_token(self):
        self.tokens.add(token := secrets.token_hex(16))
        return token

    def _posted(self, path, body):
        if path == "/oauth/token":
            return {"access_token": self._new_token(), "expires_at": time.time() + 60}
        if path.endswith("/query"):
            return {"hits": [self.product(body["query"])], "processingTimeMS": next(self._views)}
        if "extensions" not in body:
            self.writes[path] += 1
            return {"data": {"seen": True}} if path == "/graphql" else {"ok": True}
        self.knows_query |= "query" in body
        if not self.knows_query:
            return {"errors": [{"message": "PersistedQueryNotFound"}]}
        return {"data": {"product": self.product(body["variables"]["key"])}}

    async def _data(self, request, key):
        way, product = key.partition("/")[0], self.product(key)
        headers = {"Access-Control-Allow-Origin": "*", "X-Edge": secrets.token_hex(8)}
        token = request.headers.get("Authorization", "")[7:] or request.cookies.get("sid")
        if way in ("token", "cookie") and token not in self.tokens:
            return web.json_response({"error": "expired"}, status=401)
        if way in ("signed", "stamped"):
            stamp, proof = map(int, request.query.values())
            if proof != stamp % 9973:
                return web.json_response({"error": "bad signature"}, status=403)
        match way:
            case "reviews":
                product = {"text": "A fine mug, says Ann.", "views": product["views"]}
            case "large":
                product["manual"] = [hashlib.sha512(b"%d" % n).hexdigest() * 40 for n in range(120)]
            case "header":
                headers["X-Price"] = str(product.pop("price"))
            case "jsonp":
                text = f"got({json.dumps(product)})"
                return web.Response(text=text, content_type="text/javascript")
            case "socket" | "events":
                return await _stream(request, way, json.dumps(product))
        return web.json_response(product, headers=headers)


async def _stream(request, way, text):
    if way == "socket":
        response = web.WebSocketResponse()
        await response.prepare(request)
        await response.send_str(text)
        async for _ in response:
            pass
        return response
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(f"data: {text}\n\n".encode())
    return await asyncio.Future()
