"""Sessions: the runner's secrets for one user and one model, sealed so that Redis can hold them."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from veilml_common.transport.shapes import shape_from_message
from veilml_core.classification.runner import Runner
from veilml_core.classification.scoring import Plan
from veilml_core.errors import Reason, VeilError
from veilml_core.ot_setup import resume_sender
from veilml_core.sealing import BrokenSealError, Sealer
from veilml_core.symmetric import digest
from veilml_protos import shape_pb2
from veilml_protos.runner_state_pb2 import SessionState
from veilml_services.runner.session_store import SessionStore

Record = TypeVar("Record", bound=Message)

_RECORD_VERSION = 2  # a runner never opens a record whose layout it does not know
_MASK_SEED_BYTES = 32


def session_not_found() -> VeilError:
    return VeilError(Reason.SESSION_NOT_FOUND, "The session has ended, is in use, or is not this login's.")


def record_key(kind: str, session_id: bytes, credential: str) -> bytes:
    """What a record is stored under and sealed for. It takes the credential, so no other user can name it."""
    return digest(f"{kind}-{_RECORD_VERSION}", session_id, credential.encode())


def open_record(message_type: type[Record], sealed: bytes, sealing_key: bytes, key: bytes) -> Record:
    try:
        return message_type.FromString(Sealer(sealing_key).open(sealed, key))
    except (BrokenSealError, DecodeError):
        raise session_not_found() from None


def pack_shape(shape: shape_pb2.Shape) -> bytes:
    return zlib.compress(shape.SerializeToString())


@lru_cache(maxsize=32)
def _plan(packed_shape: bytes) -> Plan:
    return Plan(shape_from_message(shape_pb2.Shape.FromString(zlib.decompress(packed_shape))))


class Claim:
    """A session that one call has taken out of the store."""

    def __init__(self, session_id: bytes, state: SessionState) -> None:
        self._session_id, self.state = session_id, state
        self.model_id, self.plan = state.model_id, _plan(state.shape)
        self.has_started = False

    def start(self, trees: bytes) -> Runner:
        """The core's runner. From here on the user's OT messages are checked, so a failure is final."""
        self.has_started = True
        sender, self.state.ot = resume_sender(self._session_id, self.state.ot, trees)
        return Runner(self._session_id, self.plan, self.state.mask_seed, sender)


class Sessions:
    def __init__(self, store: SessionStore, sealing_key: Callable[[], bytes], idle_seconds: int) -> None:
        self._store, self._sealing_key, self.idle_seconds = store, sealing_key, idle_seconds

    def put(self, session_id: bytes, credential: str, state: SessionState) -> None:
        key = record_key("session", session_id, credential)
        sealed = Sealer(self._sealing_key()).seal(state.SerializeToString(), key)
        self._store.put(key, sealed, self.idle_seconds)

    def take(self, session_id: bytes, credential: str) -> SessionState | None:
        """Remove a session from the store. Of calls at the same time, only one gets it."""
        key = record_key("session", session_id, credential)
        if (sealed := self._store.take(key)) is None:
            return None
        state = open_record(SessionState, sealed, self._sealing_key(), key)
        if not (state.model_id and state.shape and len(state.mask_seed) == _MASK_SEED_BYTES):
            raise session_not_found()
        return state

    @contextmanager
    def claim(self, session_id: bytes, credential: str) -> Iterator[Claim]:
        """Take a session for one call, and put it back if the call succeeds or is refused before it starts.

        Each failed OT check would tell a cheater something of the runner's secret offset. So after the
        start, a failure, a crash or a cancellation must leave nothing to try again, and a parallel call
        must find nothing.
        """
        if (state := self.take(session_id, credential)) is None:
            raise session_not_found()
        claim = Claim(session_id, state)
        try:
            yield claim
        except VeilError:
            if not claim.has_started:
                self.put(session_id, credential, state)
            raise
        self.put(session_id, credential, state)
