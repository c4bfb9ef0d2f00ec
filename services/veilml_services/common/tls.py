"""A service's certificate, and its channels to the other services."""

from dataclasses import dataclass, field
from pathlib import Path

import grpc
from cryptography import x509

from veilml_common.transport.channels import Option, open_channel
from veilml_core.errors import InputError


@dataclass(frozen=True)
class Identity:
    ca: bytes
    certificate: bytes
    key: bytes = field(repr=False)
    expiry: float

    @classmethod
    def load(cls, folder: Path, role: str) -> "Identity":
        hint = f"Run `veilml-service init FOLDER`, and set VEILML_TLS_DIR to FOLDER/{role}."
        try:
            ca, certificate, key = ((folder / name).read_bytes() for name in ("ca.crt", "tls.crt", "tls.key"))
            parsed = x509.load_pem_x509_certificate(certificate)
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.", hint) from None
        except ValueError:
            raise InputError(f"{folder / 'tls.crt'} is not a PEM certificate.", hint) from None
        if [name.value for name in parsed.subject.get_attributes_for_oid(x509.OID_COMMON_NAME)] != [role]:
            raise InputError(f"The common name of {folder / 'tls.crt'} is not {role}.", hint)
        return cls(ca, certificate, key, parsed.not_valid_after_utc.timestamp())

    def server_credentials(self, client_ca: bytes | None) -> grpc.ServerCredentials:
        return grpc.ssl_server_credentials([(self.key, self.certificate)], client_ca, client_ca is not None)

    def channel(self, address: str, role: str) -> grpc.Channel:
        """Mutual TLS with the service of this deployment that has `role`, whatever its address."""
        options: list[Option] = [
            ("grpc.ssl_target_name_override", role),
            ("grpc.default_authority", role),
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_reconnect_backoff_ms", 200),
        ]
        return open_channel(address, self.ca, key=self.key, certificate=self.certificate, options=options)
