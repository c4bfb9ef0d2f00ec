import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from veilml_common.transport.shapes import shape_from_message
from veilml_core.paillier import PublicKey
from veilml_core.sealed_model import (
    ModelContext,
    ciphertext_count,
    open_mask_key,
    reblind,
    share_id,
    user_seed,
)
from veilml_core.sealed_schema import is_plain
from veilml_protos import key_holder_pb2 as pb
from veilml_protos.store_internal_pb2 import AuthorizeRequest, ReadModelRequest, StoredModel
from veilml_protos.store_internal_pb2_grpc import StoreInternalServiceStub
from veilml_services.common.callers import (
    ForService,
    ServiceCaller,
)
from veilml_services.common.dependencies import calling
from veilml_services.common.roles import RUNNER
from veilml_services.key_holder.keyring import Keyring

CACHE_BYTES = 64 << 20
KEPT_CIPHERTEXT_BYTES = 2 << 20
AUTHORIZE_SECONDS = 10


@dataclass(frozen=True)
class _OpenModel:
    """A version never changes, so all this can be kept. The grant is still checked on every call."""

    stored: StoredModel
    context: ModelContext
    mask_key: bytes = field(repr=False)
    chunks: list[bytes] | None  # None if they are too many to keep

    @property
    def size(self) -> int:
        terms = len(self.context.shape.choices) + len(self.context.shape.numbers)
        return 16384 + len(self.stored.schema) + 16 * terms + sum(map(len, self.chunks or ()))


class KeyHolder:
    def __init__(self, keyring: Keyring, store: StoreInternalServiceStub) -> None:
        self._keyring, self._store = keyring, store
        self._cache: OrderedDict[str, _OpenModel] = OrderedDict()
        self._lock = threading.Lock()

    @ForService(RUNNER)
    def GetSealingKey(self, _: pb.GetSealingKeyRequest, _caller: ServiceCaller) -> pb.GetSealingKeyResponse:
        return pb.GetSealingKeyResponse(key=self._keyring.keyset.sealing_key)

    @ForService(RUNNER)
    def Reblind(self, request: pb.ReblindRequest, _caller: ServiceCaller) -> Iterator[pb.ReblindResponse]:
        wish = AuthorizeRequest(
            credential=request.credential,
            owner=request.owner,
            name=request.name,
            owner_key_id=request.owner_key_id,
            version=request.version,
        )
        with calling("the model-store"):
            allowed = self._store.Authorize(wish, timeout=AUTHORIZE_SECONDS)
            model = self._open(allowed.model_id)
            seed = user_seed(model.mask_key, allowed.account_id)
            header = pb.ReblindHeader(
                version=model.stored.version,
                model_id=allowed.model_id,
                shape=model.stored.shape,
                owner_key=model.stored.owner_key,
                seed=seed,
                account=allowed.account,
                share_id=share_id(seed),
            )
            if header.share_id in request.known_shares:
                yield pb.ReblindResponse(header=header)
                return
            header.schema = model.stored.schema
            yield pb.ReblindResponse(header=header)
            for chunk in reblind(model.mask_key, seed, model.context, self._chunks(allowed.model_id, model)):
                yield pb.ReblindResponse(ciphertexts=chunk)

    def _open(self, model_id: str) -> _OpenModel:
        with self._lock:
            if model := self._cache.get(model_id):
                self._cache.move_to_end(model_id)
                return model
        with self._read(model_id) as (stored, chunks):
            model = self._unseal(stored, chunks)
        self._remember(model_id, model)
        return model

    def _chunks(self, model_id: str, model: _OpenModel) -> Iterator[bytes]:
        if model.chunks is not None:
            yield from model.chunks
            return
        with self._read(model_id) as (_, chunks):
            yield from chunks

    @contextmanager
    def _read(self, model_id: str) -> Iterator[tuple[StoredModel, Iterator[bytes]]]:
        # The user sets the pace of this stream; the store ends it if it stalls.
        parts = self._store.ReadModel(ReadModelRequest(model_id=model_id, binds_owner_id=True))
        try:
            yield next(parts).header, (part.ciphertexts for part in parts)
        finally:
            parts.cancel()

    def _unseal(self, stored: StoredModel, chunks: Iterator[bytes]) -> _OpenModel:
        key, shape = PublicKey.from_bytes(stored.owner_key), shape_from_message(stored.shape)
        digest = hashlib.sha256(stored.schema).digest()
        owner_id = "" if is_plain(stored.schema) else stored.owner_id
        context = ModelContext(stored.owner, stored.name, stored.version, key, digest, shape, owner_id)
        mask_key = open_mask_key(stored.sealed_seed, self._keyring.find(stored.holder_key_id), context)
        small = ciphertext_count(shape, key) * key.ciphertext_size <= KEPT_CIPHERTEXT_BYTES
        return _OpenModel(stored, context, mask_key, list(chunks) if small else None)

    def _remember(self, model_id: str, model: _OpenModel) -> None:
        with self._lock:
            self._cache[model_id] = model
            excess = sum(kept.size for kept in self._cache.values()) - CACHE_BYTES
            while excess > 0:
                excess -= self._cache.popitem(last=False)[1].size
