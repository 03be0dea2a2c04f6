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
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http import _http1

from prerender_core.errors import OperatorError
from proxy_addons.mitm.http1 import ClientEnd, OriginEnd, error_response
from proxy_addons.mitm.http2 import Http2ClientEnd
from proxy_addons.mitm.stream import AnswerableStream


def install_patches() -> None:
    """Put our classes in place of mitmproxy's, which its HTTP layer finds only by name."""
    vars(http).update(
        HttpStream=AnswerableStream,
        Http1Server=ClientEnd,
        Http1Client=OriginEnd,
        Http2Server=Http2ClientEnd,
    )
    vars(_http1).update(make_error_response=error_response)


def new_master() -> Master:
    """Make the master. Do so before loading scripts, which may use `mitmproxy.ctx` on import."""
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
    """Load a script as mitmproxy does, except that a broken one stops the start."""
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
