from collections.abc import Iterator

import grpc

from veilml_protos.key_holder_pb2 import GetSealingKeyRequest, ReblindHeader, ReblindRequest
from veilml_protos.key_holder_pb2_grpc import KeyHolderServiceStub
from veilml_protos.status import translated
from veilml_services.common import metrics

_NAME = "the key-holder"


class KeyHolderClient:
    def __init__(self, channel: grpc.Channel) -> None:
        self._stub = KeyHolderServiceStub(channel)
        self._sealing_key = b""

    def sealing_key(self) -> bytes:
        """The key that all runners seal sessions under. A rotation can change it."""
        return self._sealing_key or self.refresh()

    def refresh(self) -> bytes:
        with translated(_NAME):
            self._sealing_key = self._stub.GetSealingKey(GetSealingKeyRequest(), timeout=5).key
        return self._sealing_key

    def reblind(self, request: ReblindRequest) -> tuple[ReblindHeader, Iterator[bytes]]:
        """The header, and chunks of whole ciphertexts. Dropping the iterator cancels the call."""
        with translated(_NAME):
            # The user sets the pace of this stream; the key-holder ends it if it stalls.
            parts = self._stub.Reblind(request)
            header = next(parts).header
        metrics.SESSIONS.inc()

        def chunks() -> Iterator[bytes]:
            try:
                with translated(_NAME):
                    for part in parts:
                        yield part.ciphertexts
            finally:
                parts.cancel()

        return header, chunks()
