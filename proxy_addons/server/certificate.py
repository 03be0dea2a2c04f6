"""The operator's TLS certificate, which is reloaded when its files change."""

import ssl
from contextlib import suppress
from typing import Any

import structlog

from prerender_core.errors import OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.proxy import TlsSettings

log = structlog.get_logger()


class ReloadingCertificate:
    """`context` is given to the listener once. Each handshake then switches to the latest."""

    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings
        self._version = self._current_version()
        self.context = self._latest = _load(settings.current.proxy.tls)
        self.context.sni_callback = self._switch

    def refresh(self) -> None:
        """Load changed files. If they are broken or half written, the last certificate stays."""
        version = self._current_version()
        if version != self._version:
            self._version = version
            try:
                self._latest = _load(self._settings.current.proxy.tls)
                log.info("certificate_reloaded")
            except OperatorError as error:
                log.warning("certificate_not_reloaded", error=str(error))

    def _switch(self, handshake: Any, *_: object) -> None:
        handshake.context = self._latest

    def _current_version(self) -> list[object]:
        tls = self._settings.current.proxy.tls
        version: list[object] = [tls]
        for file in filter(None, (tls.certificate, tls.key)):
            with suppress(OSError):
                status = file.stat()
                version.append((status.st_ino, status.st_mtime_ns, status.st_size))
        return version


def _load(tls: TlsSettings) -> ssl.SSLContext:
    # Not create_default_context, which records session keys when SSLKEYLOGFILE is set.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["h2", "http/1.1"] if tls.http2 else ["http/1.1"])
    try:
        # With no password given, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(tls.certificate or "", tls.key, password="")
    except OSError as error:
        cause = "it is not" if isinstance(error, ssl.SSLError) else f"{error.strerror}; it must be"
        raise OperatorError(
            f"cannot load the certificate {tls.certificate}: {cause} a PEM certificate with a "
            "matching, unencrypted key; check proxy.tls.certificate and proxy.tls.key"
        ) from None
    return context
