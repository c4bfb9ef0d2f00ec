"""The certificate that the gateway shows to browsers."""

import ssl
from pathlib import Path

from veilml_core.errors import InputError


class Certificate:
    """`context` always shows the certificate that `reload` read last, so a renewal needs no restart."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.context = self._newest = self._load()
        self.context.sni_callback = self._use_newest

    def reload(self) -> None:
        """If the files are half replaced, this fails and the old certificate stays."""
        self._newest = self._load()

    def _use_newest(self, connection: ssl.SSLObject | ssl.SSLSocket, _host: str | None, _: object) -> None:
        connection.context = self._newest

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self._folder / "tls.crt", self._folder / "tls.key", password="")
        except OSError:
            hint = "They must be a readable PEM certificate chain, and its key without a passphrase."
            raise InputError(f"Cannot use tls.crt and tls.key in {self._folder}.", hint) from None
        return context
