"""The smallest mitmproxy that serves, and the loading of operators' scripts.

None of mitmproxy's default addons is loaded but the one that declares its options. Among them are
ones that refuse public clients, hand out a CA certificate and mint certificates for any name.
"""

import importlib.machinery
import importlib.util
import sys
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from mitmproxy import hooks
from mitmproxy.addonmanager import traverse
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.master import Master
from mitmproxy.options import Options

from prerender_core.errors import OperatorError
from proxy_addons.internals.patches import install_patches


def new_master() -> Master:
    """Make it before loading scripts, which may use `mitmproxy.ctx` as they are imported."""
    install_patches()
    master = Master(Options(server=False))
    Proxyserver().load(master.options)
    return master


@asynccontextmanager
async def running(master: Master, addons: Sequence[object]) -> AsyncIterator[None]:
    try:
        try:
            master.addons.add(*addons)
        except Exception as error:
            raise OperatorError(f"an addon failed to load: {error!r}; fix it") from None
        await master.addons.trigger_event(hooks.ConfigureHook(set(master.options.keys())))
        await master.running()
        yield
    finally:
        await master.done()


def load_script(path: Path) -> object:
    """As mitmproxy loads one, except that a broken script stops the start."""
    loader = importlib.machinery.SourceFileLoader(f"__mitmproxy_script__.{path.stem}", str(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    sys.modules[loader.name] = module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        loader.exec_module(module)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise OperatorError(f"cannot load the addon {path}: {cause}; fix or remove it") from None
    finally:
        sys.path.remove(str(path.parent))
    vars(module).setdefault("name", str(path))
    return module


def hooks_of(addons: Iterable[object]) -> frozenset[str]:
    return frozenset(
        name
        for addon in traverse(addons)
        for name in hooks.all_hooks
        if callable(getattr(addon, name, None))
    )
