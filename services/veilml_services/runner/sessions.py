"""Sessions and tickets: the runner's secrets, sealed so that Redis and the user can carry them."""

import struct
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache

from veilml_common.transport.shapes import shape_from_message
from veilml_core.classification.runner import Pending, Runner
from veilml_core.classification.scoring import Plan
from veilml_core.errors import Reason, VeilError
from veilml_core.ot.delta import Delta
from veilml_core.ot.extension import OtSender
from veilml_core.sealing import BrokenSealError, Sealer
from veilml_core.symmetric import as_blocks, digest
from veilml_protos import shape_pb2
from veilml_services.runner.session_store import SessionStore

TICKET_SECONDS = 60
_TICKET_NUMBERS = struct.Struct(">IIId")


@dataclass(frozen=True, repr=False)
class Session:
    model_id: bytes
    shape: bytes  # compressed, since a text model's is long and regular
    seed: bytes
    delta: bytes
    base_keys: bytes  # until the user's trees turn them into seeds
    seeds: bytes = b""


@dataclass(frozen=True)
class Claim:
    model_id: str
    runner: Runner = field(repr=False)


def pack_shape(shape: shape_pb2.Shape) -> bytes:
    return zlib.compress(shape.SerializeToString())


@lru_cache(maxsize=32)
def _plan(shape: bytes) -> Plan:
    return Plan(shape_from_message(shape_pb2.Shape.FromString(zlib.decompress(shape))))


def _join(*fields: bytes) -> bytes:
    return b"".join([struct.pack(f">B{len(fields)}I", len(fields), *map(len, fields)), *fields])


def _split(data: bytes) -> list[bytes]:
    fields, end = [], 1 + 4 * data[0]
    for size in struct.unpack_from(f">{data[0]}I", data, 1):
        fields.append(data[end : end + size])
        end += size
    return fields


def _gone() -> VeilError:
    return VeilError(Reason.SESSION_NOT_FOUND, "The session has ended, is in use, or is not this login's.")


class Sessions:
    """A session's key in the store takes the credential, so no other user can even end it."""

    def __init__(self, store: SessionStore, sealing_key: Callable[[], bytes], idle_seconds: int) -> None:
        self._store, self._sealing_key, self.idle_seconds = store, sealing_key, idle_seconds

    def add(self, session_id: bytes, credential: str, session: Session) -> None:
        key = _key("session", session_id, credential)
        self._store.put(key, self._seal(key, *vars(session).values()), self.idle_seconds)

    def remove(self, session_id: bytes, credential: str) -> str:
        """The id of its model, if there was such a session."""
        key = _key("session", session_id, credential)
        sealed = self._store.take(key)
        return Session(*self._open(key, sealed)).model_id.decode() if sealed else ""

    @contextmanager
    def claim(
        self, session_id: bytes, credential: str, trees: bytes, admit: Callable[[str, Plan], None]
    ) -> Iterator[Claim]:
        """Take the session out of the store, and put it back only if the block succeeds.

        Each failed OT check would tell a cheater something of delta, so a failure, a crash or a
        cancellation must leave nothing to try again, and a parallel call must find nothing.
        `admit` may refuse before any check, which the session survives.
        """
        key = _key("session", session_id, credential)
        sealed = self._store.take(key)
        if sealed is None:
            raise _gone()
        session = Session(*self._open(key, sealed))
        model_id, plan = session.model_id.decode(), _plan(session.shape)
        try:
            admit(model_id, plan)
        except VeilError:
            self._store.put(key, sealed, self.idle_seconds)
            raise
        delta = Delta(session.delta)
        if session.seeds:
            sender = OtSender(session_id, delta, as_blocks(session.seeds, 3, -1))
        elif not trees:  # the user sent them before, and a failover has lost that write
            raise _gone()
        else:
            sender = OtSender.from_base(session_id, delta, as_blocks(session.base_keys, -1), trees)
            sealed = self._seal(
                key, *vars(replace(session, base_keys=b"", seeds=sender.seeds.tobytes())).values()
            )
        yield Claim(model_id, Runner(session_id, plan, session.seed, sender))
        self._store.put(key, sealed, self.idle_seconds)

    def ticket(self, session_id: bytes, credential: str, model_id: str, pending: Pending) -> bytes:
        numbers = _TICKET_NUMBERS.pack(
            pending.classes, pending.width, pending.rows, time.time() + TICKET_SECONDS
        )
        fields = model_id.encode(), numbers, pending.delta, pending.inputs, pending.keys
        return self._seal(_key("ticket", session_id, credential), *fields)

    def redeem(self, session_id: bytes, credential: str, ticket: bytes) -> tuple[str, Pending]:
        """A ticket may be shown again. That runs no OT check, and buys only more paid rows."""
        model_id, numbers, *secrets = self._open(_key("ticket", session_id, credential), ticket)
        classes, width, rows, expiry = _TICKET_NUMBERS.unpack(numbers)
        if time.time() > expiry:
            raise _gone()
        return model_id.decode(), Pending(classes, width, rows, *secrets)

    def _seal(self, purpose: bytes, *fields: bytes) -> bytes:
        return Sealer(self._sealing_key()).seal(_join(*fields), purpose)

    def _open(self, purpose: bytes, sealed: bytes) -> list[bytes]:
        try:
            return _split(Sealer(self._sealing_key()).open(sealed, purpose))
        except BrokenSealError:
            raise _gone() from None


def _key(kind: str, session_id: bytes, credential: str) -> bytes:
    """The label's version is the record's: a runner never opens a layout that it does not know."""
    return digest(kind, session_id, credential.encode())
