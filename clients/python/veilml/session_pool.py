"""The sessions of one classifier, which all use the one share that the first of them decrypts."""

import os
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from veilml.connection import Connection
from veilml.deadline import Deadline
from veilml.forking import renewed_in_children
from veilml.schema import Schema
from veilml.session import Opening, Session, Traffic
from veilml.shares import Share, ShareFolder
from veilml.token import Token
from veilml_common.transport.shapes import shape_from_message
from veilml_core.classification.scoring import Plan
from veilml_core.errors import malformed

MOST_AWAITED_CALLS = 8  # at once; each takes a session, which for a large text model is tens of megabytes
_LOCK_POLL_SECONDS = 0.1


@dataclass(frozen=True, repr=False)
class OpenModel:
    """The version that a pool keeps to."""

    share: Share
    schema: Schema
    plan: Plan

    @classmethod
    def of(cls, share: Share) -> "OpenModel":
        schema = Schema.from_json(share.schema_json)
        if schema.shape != share.shape:
            raise malformed("The model's schema and its shape disagree.")
        return cls(share, schema, Plan(share.shape))


class SessionPool:
    def __init__(
        self, connection: Connection, token: Token, version: int, cache: str | os.PathLike[str] | None
    ) -> None:
        self.connection, self.token, self.cache = connection, token, cache
        self.version = version  # 0 for the newest, until the first session says which that is
        self.traffic = Traffic()
        self._model: OpenModel | None = None
        self.renew_after_fork()
        renewed_in_children.add(self)

    def renew_after_fork(self) -> None:
        """A child keeps the share. The sessions stay its parent's, since each serves one call at a time."""
        self._idle: deque[Session] = deque()
        self._first_opening = threading.Lock()
        self.threads = ThreadPoolExecutor(MOST_AWAITED_CALLS, "veilml-async")  # it starts them as needed

    def model(self, deadline: Deadline) -> OpenModel:
        """Open the first session if need be. Other threads wait for it, so the share is decrypted once."""
        while self._model is None:
            if self._first_opening.acquire(timeout=deadline.limit(_LOCK_POLL_SECONDS)):
                try:
                    if self._model is None:
                        self.connection.find_runner(deadline)
                        self.release(self.connection.retrying(lambda: self._open(deadline), None, deadline))
                finally:
                    self._first_opening.release()
        return self._model

    def acquire(self, deadline: Deadline) -> Session:
        try:
            return self._idle.pop()
        except IndexError:
            return self._open(deadline)

    def release(self, session: Session) -> None:
        """Keep a session for later. If it has ended, the runner will say so then."""
        self._idle.append(session)

    def forget_sessions(self) -> None:
        """After one session was found to have ended, since whatever ended it has likely ended them all."""
        self._idle.clear()

    def close(self) -> None:
        while True:
            try:
                session = self._idle.pop()
            except IndexError:
                return
            session.close()

    def _open(self, deadline: Deadline, *, use_folder: bool = True) -> Session:
        model, folder = self._model, self._folder()
        if model:
            known = [model.share.id] if model.share.id else []
        else:
            known = folder.ids() if folder and use_folder else []
        opening = Opening(self.connection, self.token, self.version, known, self.traffic, deadline)
        header = opening.header
        if header.share_id not in known:
            model = OpenModel.of(opening.decrypt_share(deadline))
            if folder:
                folder.save(model.share)
        elif model is None:
            share = folder and folder.load(header.share_id, header.version, shape_from_message(header.shape))
            if not share:  # the file is damaged, or has just gone
                return self._open(deadline, use_folder=False)
            model = OpenModel.of(share)
        self._model, self.version = model, model.share.version
        return Session(self.connection, opening, model.plan, model.share, self.traffic)

    def _folder(self) -> ShareFolder | None:
        if self.cache is None:
            return None
        holder = f"{self.connection.address} {self.connection.account or self.connection.credential}"
        return ShareFolder(self.cache, self.token, holder)
