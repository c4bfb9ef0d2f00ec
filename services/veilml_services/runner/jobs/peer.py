"""Another deployment's runners: how to reach them, and how to know them when they call."""

from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from veilml_common.transport.links import round_trip_seconds
from veilml_common.transport.status import translated
from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos.peer_pb2_grpc import PeerServiceStub
from veilml_services.common.callers import (
    ServiceCaller,
)
from veilml_services.common.roles import RUNNER
from veilml_services.common.tls import Identity
from veilml_services.settings import RunnerSettings

CONNECT_SECONDS = 3.0
_REMEMBERED_TRIPS = 60


class Peer:
    def __init__(self, name: str, addresses: str, ca_file: Path, identity: Identity) -> None:
        self.name, self.title = name, f"the runner of {name}"
        hint = f"Copy the ca.crt of {name} there; see docs/peering.md."
        try:
            self.ca = ca_file.read_bytes()
            self.authorities = x509.load_pem_x509_certificates(self.ca)
        except OSError as error:
            raise InputError(f"Cannot read {ca_file}: {error.strerror}.", hint) from None
        except ValueError:
            raise InputError(f"{ca_file} is not a PEM certificate.", hint) from None
        self._channel = replace(identity, ca=self.ca).channel(addresses, RUNNER)
        self._trips: deque[float] = deque(maxlen=_REMEMBERED_TRIPS)
        self.stub = PeerServiceStub(self._channel)

    def ping(self, *, wait: bool = False) -> float:
        """The round trip in seconds: the least of the last few, since a busy machine only adds to it.

        With `wait`, a connection that is down has a moment to return.
        """
        with translated(self.title):
            self._trips.append(round_trip_seconds(self._channel, CONNECT_SECONDS, wait=wait))
        return min(self._trips.copy())

    def has_issued(self, certificate: x509.Certificate) -> bool:
        for authority in self.authorities:
            with suppress(ValueError, TypeError, InvalidSignature):
                certificate.verify_directly_issued_by(authority)
                return True
        return False


def load_peers(settings: RunnerSettings, identity: Identity) -> dict[str, Peer]:
    peers = {
        name: Peer(name, addresses, settings.peer_ca_dir / f"{name}.crt", identity)
        for name, addresses in settings.peer_runners.items()
    }
    trusted = [
        set(x509.load_pem_x509_certificates(identity.ca)),
        *(set(p.authorities) for p in peers.values()),
    ]
    if sum(map(len, trusted)) > len(set().union(*trusted)):
        message = (
            "A peer has the same CA as this deployment or another peer, so one could pass for the other."
        )
        raise InputError(message, "Each deployment needs a CA of its own, from `veilml-service init`.")
    return peers


def caller_among(peers: Collection[Peer], caller: ServiceCaller) -> Peer:
    """TLS has checked the certificate against all the peers' CAs together; this finds whose it is."""
    for pem in caller.certificates:
        certificate = x509.load_pem_x509_certificate(pem)
        for peer in peers:
            if peer.has_issued(certificate):
                return peer
    raise VeilError(Reason.UNKNOWN_PEER, "The caller's certificate is not that of a peer.")
