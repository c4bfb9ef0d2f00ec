"""Keeps the running key-holder, its key file and the model-store's list of keys in step."""

from contextlib import suppress
from pathlib import Path

from veilml_common.transport.status import translated
from veilml_core.errors import Reason, VeilError
from veilml_core.paillier import PrivateKey
from veilml_protos.model_store_pb2 import HolderKey
from veilml_protos.store_internal_pb2 import RegisterKeysRequest
from veilml_protos.store_internal_pb2_grpc import StoreInternalServiceStub
from veilml_services.common import metrics
from veilml_services.common.logs import log
from veilml_services.key_holder.keyset import Keyset


class Keyring:
    def __init__(self, path: Path, store: StoreInternalServiceStub) -> None:
        self._path, self._store = path, store
        self._file = b""
        self._keyset: Keyset | None = None
        self._draft: Keyset | None = None
        self._problem = VeilError(Reason.UNREACHABLE, "The key-holder is still starting.")

    @property
    def keyset(self) -> Keyset:
        if self._keyset is None:
            raise VeilError(self._problem.reason, self._problem.message, self._problem.hint)
        return self._keyset

    def find(self, key_id: str) -> PrivateKey:
        for key in self.keyset.keys:
            if key.public.key_id == key_id:
                return key
        if key_id in self.keyset.abandoned:
            hint = "Its owner must publish it again."
            raise VeilError(Reason.KEY_LOST, "The key that sealed this model is lost for good.", hint)
        raise VeilError(Reason.KEY_LOST, f"The key-holder lacks the key {key_id}, which sealed this model.")

    def refresh(self) -> None:
        """Follow the file, so that a rotation or a restored file needs no restart."""
        try:
            if self._keyset is None and not self._path.exists():
                self._create()
            keyset = self._read()
        except VeilError as error:
            if error.reason in (Reason.KEY_LOST, Reason.UNSUPPORTED_VERSION):
                self._problem = error
            raise
        keys = [HolderKey(id=key.public.key_id, modulus=key.public.to_bytes()) for key in keyset.keys]
        self._register(RegisterKeysRequest(keys=keys, abandoned_key_ids=keyset.abandoned))

    def _create(self) -> None:
        self._draft = self._draft or Keyset.generate()
        self._register(RegisterKeysRequest())  # only a store that has never seen a key lets this pass
        try:
            with suppress(FileExistsError):  # another replica came first
                self._draft.save(self._path, overwrite=False)
                log.info("made the first key; back the file up", file=str(self._path))
        except OSError as error:
            message = f"The key-holder cannot write its first key file: {error.strerror}."
            raise VeilError(Reason.KEY_LOST, message, "The operator must check VEILML_KEY_FILE.") from None

    def _read(self) -> Keyset:
        try:
            file = self._path.read_bytes()
        except OSError as error:
            message = f"The key-holder cannot read its key file: {error.strerror}."
            raise VeilError(Reason.KEY_LOST, message) from None
        if file != self._file or self._keyset is None:
            self._keyset, self._file = Keyset.parse(file), file
            log.info("keys loaded", key_ids=[key.public.key_id for key in self._keyset.keys])
        return self._keyset

    def _register(self, request: RegisterKeysRequest) -> None:
        with translated("the model-store"):
            missing = self._store.RegisterKeys(request, timeout=5).missing_key_ids
        metrics.MISSING_KEYS.set(len(missing))
        if missing:
            raise VeilError(Reason.KEY_LOST, f"The key-holder has lost its key {', '.join(missing)}.")
