"""Bind a port, or say in one line why not."""

import errno
import socket

from prerender_core.errors import OperatorError
from prerender_core.settings.values import Address

BACKLOG = 4096

_CAUSES = {
    errno.EADDRINUSE: "the port is already in use; stop what holds it, or choose another",
    errno.EACCES: "only root may use a port below 1024; choose a higher one",
    errno.EADDRNOTAVAIL: "this machine has no such address; choose one that it has",
}


def listen_on(address: Address, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(
            (address.host, address.port),
            family=family,
            backlog=BACKLOG,
            dualstack_ipv6=address.host == "::" and socket.has_dualstack_ipv6(),
        )
    except (OSError, TypeError) as error:  # a TypeError is a name that IDNA cannot encode
        code = getattr(error, "errno", 0)
        cause = _CAUSES.get(code, "that is not an address of this machine; choose another")
        raise OperatorError(f"cannot listen on {address}: {cause} with {flag}") from None
