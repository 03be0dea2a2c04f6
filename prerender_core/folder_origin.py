"""Serves a folder of built files on a loopback port, where it is an origin like any other."""

import asyncio
import os
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from mimetypes import MimeTypes
from pathlib import Path

from aiohttp import web

from prerender_core.errors import OperatorError
from prerender_core.settings.loading import check_source
from prerender_core.settings.schema import Settings
from prerender_core.urls import is_asset

INDEX = "index.html"

# Python's own table, not the machine's, so that a file has one type wherever it is served.
_TYPES = MimeTypes().types_map[True] | {
    ".cjs": "text/javascript",
    ".glb": "model/gltf-binary",
    ".map": "application/json",
    ".otf": "font/otf",
    ".ttf": "font/ttf",
    ".webp": "image/webp",
    ".woff": "font/woff",
    ".woff2": "font/woff2",
    ".xml": "application/xml",
}


@contextmanager
def serving_folders(settings: Settings) -> Iterator[Settings]:
    """Serve each origin that is a folder, and yield the settings with those servers' ports."""
    if not settings.folders:
        yield settings
        return
    private = [path for path in (settings.data, settings.source.file) if path]
    with ExitStack() as stack:
        ports = {
            folder: stack.enter_context(_listening(FolderOrigin(folder, private)))
            for folder in {origin.path for origin in settings.folders}
        }
        yield check_source(replace(settings.source, folder_ports=ports))


class FolderOrigin:
    """Answers with a folder's files, and with its `index.html` for the app's own routes."""

    def __init__(self, folder: Path, private: Collection[Path]) -> None:
        """`private` are files and folders that are never served, even if they lie inside it."""
        self._folder = folder
        self._private = [path.resolve() for path in private]
        if not os.path.isfile(folder / INDEX):  # noqa: PTH113 (it never raises)
            raise OperatorError(_why_no_index(folder))
        if folder.resolve() in self._private:
            raise OperatorError(f"origin: {folder} is also the data folder; change --data")

    async def answer(self, request: web.Request) -> web.StreamResponse:
        file = await asyncio.to_thread(self._find, request.path)
        kind = _TYPES.get(file.suffix.lower())
        # A build may change any file without renaming it, so every use is revalidated.
        headers = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
        if kind:
            headers["Content-Type"] = f"{kind}; charset=utf-8" if kind[:5] == "text/" else kind
        return web.FileResponse(file, headers=headers)

    def _find(self, path: str) -> Path:
        """Return the file for an unescaped path, or raise the HTTP error that answers it."""
        # Resolved each time, since a deploy may point a link at another release.
        root = self._folder.resolve()
        if not (index := self._public_file(root, INDEX)):
            # A build empties the folder first. A 404 now would be remembered and acted on.
            raise web.HTTPServiceUnavailable(headers={"Retry-After": "5"})
        name = path.strip("/")
        if _is_hidden(name.split("/")):
            raise web.HTTPNotFound
        for candidate in (name, f"{name}/{INDEX}", f"{name}.html") if name else ():
            if file := self._public_file(root, candidate):
                return file
        if is_asset(path):
            raise web.HTTPNotFound
        return index

    def _public_file(self, root: Path, name: str) -> Path | None:
        # These are a link that loops or leads outside, and a name that no file can have.
        with suppress(OSError, RuntimeError, ValueError):
            file = (root / name).resolve(strict=True)
            inside = (path for path in self._private if path.is_relative_to(root))
            if _is_hidden(file.relative_to(root).parts) or any(map(file.is_relative_to, inside)):
                raise web.HTTPNotFound
            if file.is_file():
                return file
        return None


def _is_hidden(names: Collection[str]) -> bool:
    return any(name.startswith(".") and name != ".well-known" for name in names)


def _why_no_index(folder: Path) -> str:
    if not os.path.isdir(folder):  # noqa: PTH112
        return f"origin: {folder} is not a folder; build the app first, or check --origin"
    if below := min(folder.glob(f"*/{INDEX}"), default=None):
        return f"origin: {folder} has no {INDEX}; did you mean {below.parent}?"
    return f"origin: {folder} has no {INDEX}; build the app first, or check --origin"


@contextmanager
def _listening(origin: FolderOrigin) -> Iterator[int]:
    """Run a server in a thread of its own, since each command goes on to run its own loop."""
    app = web.Application()
    app.router.add_get("/{path:(?s:.*)}", origin.answer)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="folder origin", daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        site = web.TCPSite(runner, "127.0.0.1", 0, backlog=1024)
        asyncio.run_coroutine_threadsafe(site.start(), loop).result()
        yield runner.addresses[0][1]
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
