"""A deployment's certificate authority, certificates and passwords."""

import ipaddress
import re
import secrets
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from veilml_common.files import write_atomically
from veilml_core.errors import InputError
from veilml_services.common.roles import KEY_HOLDER, RUNNER, STORE

AUTHORITY_DAYS = 3650
CERTIFICATE_DAYS = 825
RENEW_DAYS = 90
PASSWORDS = ("database", "redis", "grafana")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PEM = serialization.Encoding.PEM

_Pair = tuple[x509.Certificate, ec.EllipticCurvePrivateKey]


def initialise(
    folder: Path,
    hosts: Sequence[str] = (),
    passwords: Sequence[str] = (),
    servers: Sequence[str] = (),
    *,
    renew_ca: bool = False,
) -> Iterator[Path]:
    """Make what is missing, and yield each thing made."""
    for name in (*passwords, *servers):
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,62}", name) or name in ("ca", "passwords"):
            raise InputError(f"{name!r} cannot name a server or a password.", "Use a lower-case host name.")
    public = [_general_name(host) for host in hosts]
    if not (folder / "ca.crt").exists():
        key = ec.generate_private_key(ec.SECP256R1())
        _write_key(folder / "ca" / "ca.key", key)
        yield _certify_authority(folder, _name(f"veilml CA {secrets.token_hex(4)}"), key)
    elif renew_ca:
        old, key = _load(folder / "ca.crt", folder / "ca" / "ca.key")
        _write(folder / "ca" / f"until-{old.not_valid_after_utc:%F}.crt", old.public_bytes(_PEM))
        yield _certify_authority(folder, old.subject, key)
    authority = _load(folder / "ca.crt", folder / "ca" / "ca.key")
    for name in (STORE, KEY_HOLDER, RUNNER, *servers):
        names = [_general_name(host) for host in (name, *_LOOPBACK)]
        if name != KEY_HOLDER:
            # A service proves its role with its name, which no other certificate may therefore bear.
            names += [host for host in public if host.value not in (STORE, KEY_HOLDER, RUNNER)]
        if _certify(folder / name, names, authority):
            yield folder / name / "tls.crt"
    for name in (*PASSWORDS, *passwords):
        if not (path := folder / "passwords" / name).exists():
            _write(path, secrets.token_hex(24).encode())
            yield path


def certify(authority: Path, folder: Path, hosts: Sequence[str]) -> None:
    """Give `folder` a certificate for these hosts and loopback, from the ca.crt and ca.key in `authority`."""
    names = [_general_name(host) for host in (*hosts, *_LOOPBACK)]
    _certify(folder, names, _load(authority / "ca.crt", authority / "ca.key"))


def _certify_authority(folder: Path, name: x509.Name, key: ec.EllipticCurvePrivateKey) -> Path:
    """A renewed CA keeps its name and key, so the old file and the new trust the same certificates."""
    certificate = (
        _builder(name, name, key, _in_days(AUTHORITY_DAYS))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_key_usage(authority=True), critical=True)
        .sign(key, hashes.SHA256())
    )
    _write(path := folder / "ca.crt", certificate.public_bytes(_PEM))
    path.chmod(0o644)
    return path


def _certify(folder: Path, names: list[x509.GeneralName], authority: _Pair) -> bool:
    issuer, issuer_key = authority
    if issuer.not_valid_after_utc < datetime.now(UTC):
        hint = "Run init with --renew-ca. Then restart the services, and give users and peers the new ca.crt."
        raise InputError(f"The CA expired on {issuer.not_valid_after_utc:%F}, so nothing was issued.", hint)
    trusted = folder / "ca.crt"
    end = min(_in_days(CERTIFICATE_DAYS), issuer.not_valid_after_utc)
    if all((folder / file).exists() for file in ("ca.crt", "tls.crt", "tls.key")):
        old, old_key = _load(folder / "tls.crt", folder / "tls.key")
        listed = list(old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
        lasts = old.not_valid_after_utc >= min(_in_days(RENEW_DAYS), end)
        whole = trusted.read_bytes() == issuer.public_bytes(_PEM) and old.issuer == issuer.subject
        whole &= old.public_key() == old_key.public_key()
        if lasts and whole and set(names) <= set(listed):
            return False
        names = [*names, *listed]
    key = ec.generate_private_key(ec.SECP256R1())
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    certificate = (
        _builder(_name(folder.name), issuer.subject, key, end)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_key_usage(authority=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .add_extension(x509.SubjectAlternativeName(dict.fromkeys(names)), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), False)
        .sign(issuer_key, hashes.SHA256())
    )
    _write(trusted, issuer.public_bytes(_PEM))
    _write_key(folder / "tls.key", key)
    _write(folder / "tls.crt", certificate.public_bytes(_PEM))
    return True


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, end: datetime
) -> x509.CertificateBuilder:
    start = _in_days(-1)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), start, end
    )
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _in_days(days: int) -> datetime:
    return datetime.now(UTC) + timedelta(days=days)


def _key_usage(*, authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=authority,
        crl_sign=authority,
        encipher_only=False,
        decipher_only=False,
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        if not re.fullmatch(r"(\*\.)?[\w.-]+", host, re.ASCII):
            raise InputError(f"{host!r} is not a host name.", "Leave out the scheme and the port.") from None
        return x509.DNSName(host.lower())


def _load(certificate: Path, key: Path) -> _Pair:
    try:
        private = serialization.load_pem_private_key(key.read_bytes(), None)
        if isinstance(private, ec.EllipticCurvePrivateKey):
            return x509.load_pem_x509_certificate(certificate.read_bytes()), private
    except (ValueError, TypeError):
        pass
    raise InputError(f"{certificate} or its key is damaged, or not made by init.", "Restore or delete both.")


def _write_key(path: Path, key: ec.EllipticCurvePrivateKey) -> None:
    _write(path, key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, data)
