"""Receipts: what an owner keeps from joining a job, and without which nobody can read that owner's result."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from veilml import config
from veilml.clustering.digests import JoinedRows
from veilml.tables.gaps import Gap
from veilml_common.files import write_atomically
from veilml_common.jobs import SEED_BYTES, Terms, terms_differ
from veilml_core.errors import InputError, Reason, VeilError

FORMAT = "veilml-receipt"
VERSION = 1

FilePath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Receipt:
    owner: str
    terms_digest: bytes  # of the terms that the servers hold
    terms: Terms  # as this owner applied them, with the scales and fills of any describe job
    seeds: dict[str, bytes]  # by server. Each server seals its share of the result under its own.
    joins: dict[bytes, JoinedRows]  # by the upload's tag, since only the servers know which upload counts

    def to_bytes(self) -> bytes:
        fields = {
            "format": FORMAT,
            "version": VERSION,
            "owner": self.owner,
            "terms_digest": self.terms_digest.hex(),
            "terms": self.terms.to_json(),
            "seeds": {server: seed.hex() for server, seed in self.seeds.items()},
            "joins": {tag.hex(): asdict(joined) for tag, joined in self.joins.items()},
        }
        return json.dumps(fields).encode()

    @classmethod
    def read(cls, path: FilePath) -> Self:
        try:
            fields = json.loads(Path(path).read_bytes())
            if fields["format"] != FORMAT:
                raise ValueError
            if fields["version"] > VERSION:
                raise InputError(f"{path} comes from a newer veilml.", reason=Reason.UNSUPPORTED_VERSION)
            terms = Terms.from_json(fields["terms"])
            seeds = {server: bytes.fromhex(fields["seeds"][server]) for server in terms.servers}
            if fields["owner"] not in terms.owners or {len(seed) for seed in seeds.values()} != {SEED_BYTES}:
                raise ValueError
            joins = {
                bytes.fromhex(tag): JoinedRows(**joined | {"gaps": [Gap(**gap) for gap in joined["gaps"]]})
                for tag, joined in fields["joins"].items()
            }
            return cls(fields["owner"], bytes.fromhex(fields["terms_digest"]), terms, seeds, joins)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise InputError(f"{path} is not a receipt, or is damaged.") from None


class Receipts:
    """A folder that only its user can read: by default, `receipts` in VEILML_HOME."""

    def __init__(self, folder: FilePath | None = None) -> None:
        self._given = folder

    @property
    def folder(self) -> Path:
        return config.home() / "receipts" if self._given is None else Path(self._given)

    def find(self, job_id: str, owner: str) -> Receipt | None:
        path = self._path(job_id, owner)
        return Receipt.read(path) if os.path.exists(path) else None

    def require(self, job_id: str, owner: str) -> Receipt:
        if receipt := self.find(job_id, owner):
            return receipt
        raise VeilError(Reason.WRONG_RECEIPT, f"{self.folder} has no receipt of {owner} for job {job_id}.")

    def of_owner(self, owner: str) -> list[Receipt]:
        return [Receipt.read(path) for path in sorted(self.folder.glob(f"{'?' * 16}.{owner}.json"))]

    def record_join(self, owner: str, terms: Terms, digest: bytes, tag: bytes, joined: JoinedRows) -> Receipt:
        """Call it before any share leaves. The first join draws the seeds, and later ones keep them."""
        with self._editing():
            receipt = self.find(terms.id, owner)
            if receipt is None:
                seeds = {server: os.urandom(SEED_BYTES) for server in terms.servers}
                receipt = Receipt(owner, digest, terms, seeds, {})
            elif receipt.terms_digest != digest:  # a job that borrows another's id must not get its seeds
                raise terms_differ()
            receipt.joins[tag] = joined
            write_atomically(self._path(terms.id, owner), receipt.to_bytes())
        return receipt

    def export(self, job_id: str, owner: str, path: FilePath) -> None:
        data = self.require(job_id, owner).to_bytes()
        try:
            write_atomically(path, data, overwrite=False)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.", "Choose another file.") from None

    def add(self, path: FilePath) -> Receipt:
        """Keep a copy of an exported receipt."""
        receipt = Receipt.read(path)
        target = self._path(receipt.terms.id, receipt.owner)
        with self._editing():
            if held := self.find(receipt.terms.id, receipt.owner):
                if held.seeds != receipt.seeds:
                    hint = "Move that file away if this is the one that joined the job."
                    raise InputError(f"{target} is another receipt for the same job.", hint)
                receipt.joins.update(held.joins)
            write_atomically(target, receipt.to_bytes())
        return receipt

    def _path(self, job_id: str, owner: str) -> Path:
        return self.folder / f"{job_id}.{owner}.json"

    @contextmanager
    def _editing(self) -> Iterator[None]:
        try:
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with FileLock(self.folder / "lock"):
                yield
        except OSError as error:
            hint = "Set VEILML_HOME to a folder that you can write."
            raise InputError(f"Cannot keep receipts in {self.folder}: {error.strerror}.", hint) from None
