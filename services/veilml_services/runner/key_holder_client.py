from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from veilml_protos.key_holder_pb2 import GetSealingKeyRequest, ReblindRequest, ReblindResponse
from veilml_protos.key_holder_pb2_grpc import KeyHolderServiceStub
from veilml_services.common.dependencies import calling

_NAME = "the key-holder"


class KeyHolderClient:
    def __init__(self, channel: grpc.Channel) -> None:
        self._stub = KeyHolderServiceStub(channel)
        self._sealing_key = b""

    def sealing_key(self) -> bytes:
        """The key that all runners seal sessions under. A rotation can change it."""
        return self._sealing_key or self.refresh()

    def refresh(self) -> bytes:
        with calling(_NAME):
            self._sealing_key = self._stub.GetSealingKey(GetSealingKeyRequest(), timeout=5).key
        return self._sealing_key

    @contextmanager
    def reblind(self, request: ReblindRequest) -> Iterator[Iterator[ReblindResponse]]:
        """The header, then chunks of whole ciphertexts. The key-holder starts work on entry."""
        with calling(_NAME):
            # The user sets the pace of this stream; the key-holder ends it if it stalls.
            parts = self._stub.Reblind(request)
            try:
                yield parts
            finally:
                parts.cancel()
