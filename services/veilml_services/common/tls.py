"""A service's certificate, and its channels to the other services."""

import time
import weakref
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from veilml_common.transport.channels import KeyPair, Option, open_renewable_channel
from veilml_common.transport.reopening import ReopeningChannel
from veilml_core.errors import InputError
from veilml_services.common.logs import log


class OutOfDate(InputError):
    """Callers refuse the certificate, or its CA, because of today's date."""


class CertificateFiles:
    """A folder's certificate and key, as they last were when they belonged together."""

    def __init__(self, folder: Path, role: str) -> None:
        self.folder, self._role = folder, role
        self.channels: weakref.WeakSet[ReopeningChannel] = weakref.WeakSet()
        self.pair = self._read_pair()
        self.parsed = self._check(self.pair)

    def reload(self) -> None:
        """Take up a renewed certificate. Connections that are open go on with the old one."""
        if (pair := self._read_pair()) != self.pair:
            self.parsed, self.pair = self._check(pair), pair
            for channel in list(self.channels):
                channel.reopen()
            log.info("certificate renewed", until=self.parsed.not_valid_after_utc.isoformat())

    def read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except OSError as error:
            raise self.refusal(f"Cannot read {error.filename}: {error.strerror}.") from None

    def refusal(self, message: str) -> InputError:
        hint = f"Run `veilml-service init FOLDER`, and set VEILML_TLS_DIR to FOLDER/{self._role}."
        return InputError(message, hint)

    def _read_pair(self) -> KeyPair:
        return KeyPair(self.read("tls.key"), self.read("tls.crt"))

    def _check(self, pair: KeyPair) -> x509.Certificate:
        path = self.folder / "tls.crt"
        try:
            parsed = x509.load_pem_x509_certificate(pair.certificate)
            key = load_pem_private_key(pair.key, None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise self.refusal(f"{path} and tls.key are not a PEM certificate and key.") from None
        if key.public_key() != parsed.public_key():
            raise self.refusal(f"{path} does not belong to the tls.key beside it.")
        names = [name.value for name in parsed.subject.get_attributes_for_oid(x509.OID_COMMON_NAME)]
        if names != [self._role]:
            raise self.refusal(f"The common name of {path} is not {self._role}.")
        return parsed


@dataclass(frozen=True)
class Identity:
    """`ca` is whom it trusts, and `files` are what it shows."""

    ca: bytes
    files: CertificateFiles = field(repr=False)

    @classmethod
    def load(cls, folder: Path, role: str) -> "Identity":
        files = CertificateFiles(folder, role)
        ca = files.read("ca.crt")
        try:
            x509.load_pem_x509_certificates(ca)
        except ValueError:
            raise files.refusal(f"{folder / 'ca.crt'} is not a PEM certificate.") from None
        return cls(ca, files)

    @property
    def key(self) -> bytes:
        return self.files.pair.key

    @property
    def certificate(self) -> bytes:
        return self.files.pair.certificate

    @property
    def expiry(self) -> float:
        """When the certificate ends, or the CA if that is sooner."""
        return min(self.files.parsed.not_valid_after_utc, self._ca_end()).timestamp()

    def check_dates(self) -> None:
        """Raise OutOfDate if callers would refuse the certificate today."""
        now, certificate = time.time(), self.files.parsed
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        if (ca_end := self._ca_end()).timestamp() < now:
            hint = "Run `veilml-service init FOLDER --renew-ca`, and restart the services."
            raise OutOfDate(f"The CA expired on {ca_end:%F}.", hint)
        if end.timestamp() < now:
            hint = "Renew it with `veilml-service init FOLDER`. No restart is needed."
            raise OutOfDate(f"The service's certificate expired on {end:%F}.", hint)
        if now < start.timestamp():
            message = f"The service's certificate is not valid before {start:%F}."
            raise OutOfDate(message, "Set this machine's clock by NTP.")

    def server_credentials(self, client_ca: bytes | None) -> grpc.ServerCredentials:
        """Each new connection is shown the newest certificate."""
        shown = self.files.pair

        def configuration() -> grpc.ServerCertificateConfiguration:
            return grpc.ssl_server_certificate_configuration([(shown.key, shown.certificate)], client_ca)

        def configuration_if_renewed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal shown
            if shown is self.files.pair:
                return None
            shown = self.files.pair
            return configuration()

        return grpc.dynamic_ssl_server_credentials(
            configuration(),
            configuration_if_renewed,  # type: ignore[arg-type]
            require_client_authentication=client_ca is not None,
        )

    def channel(self, address: str, role: str) -> grpc.Channel:
        """Mutual TLS with the service of this deployment that has `role`, whatever its address."""
        options: list[Option] = [
            ("grpc.ssl_target_name_override", role),
            ("grpc.default_authority", role),
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_reconnect_backoff_ms", 200),
        ]
        channel = open_renewable_channel(address, self.ca, lambda: self.files.pair, options)
        self.files.channels.add(channel)
        return channel

    def _ca_end(self) -> datetime:
        return max(authority.not_valid_after_utc for authority in x509.load_pem_x509_certificates(self.ca))
