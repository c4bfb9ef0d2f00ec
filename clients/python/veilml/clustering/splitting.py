"""An owner's table, read once in batches and split into the two shares that it uploads."""

import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml.clustering.digests import IdsDigest, JoinedRows, RowsDigest, fingerprints
from veilml.clustering.rows import Floats, RowReader, no_rows
from veilml.tables import Batch, Table
from veilml.tables.cells import as_text, shown
from veilml.tables.gaps import Gap
from veilml_common.jobs import Terms
from veilml_common.jobs.layout import WORD_BYTES, rows_in_a_chunk
from veilml_core.clustering import describing
from veilml_core.clustering.grid import with_norms
from veilml_core.errors import InputError
from veilml_core.products import Words
from veilml_core.symmetric import Stream

FEW_STEPS = 1000  # under this, rounding can move a centroid by over 5e-4 of the rows' real range
_IN_MEMORY_BYTES = 32 << 20
_WORD = np.dtype("<u8")


class Shares:
    """Two additive shares, in chunks. The first is a key's stream, and the second is the rest.

    The second waits in a temporary file when it is large. The key stays in memory, so that file says nothing.
    """

    def __init__(self) -> None:
        self._key = os.urandom(32)
        self._mask = Stream(self._key)
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._file_lock = threading.Lock()  # an upload that was given up may still be reading
        self._sizes: list[int] = []
        self._unsplit: list[Words] = []

    @property
    def size(self) -> int:
        """Of either share, in bytes."""
        return sum(self._sizes)

    def add(self, lines: Words) -> None:
        """The next rows, as [line, row]."""
        self._unsplit.append(lines)
        step = rows_in_a_chunk(len(lines))
        if sum(part.shape[1] for part in self._unsplit) >= step:
            rest = np.hstack(self._unsplit)
            while rest.shape[1] >= step:
                self._split(rest[:, :step])
                rest = rest[:, step:]
            self._unsplit = [rest]

    def finish(self) -> None:
        if (rest := np.hstack(self._unsplit)).size:
            self._split(rest)

    def add_totals(self, totals: NDArray[np.object_]) -> None:
        """A describe job's one row. Its numbers pass a word, so they are split in their own ring."""
        wide = describing.RING
        self._keep(wide.subtract(wide.from_ints(totals), self._mask.read(totals.shape, wide.dtype)).tobytes())

    def chunks(self, side: int) -> Iterator[bytes]:
        mask, offset = Stream(self._key), 0
        for size in self._sizes:
            if side == 0:
                yield mask.read((size // WORD_BYTES,), _WORD).tobytes()
                continue
            with self._file_lock:
                self._file.seek(offset)
                chunk = self._file.read(size)
            offset += size
            yield chunk

    def close(self) -> None:
        with self._file_lock:
            self._file.close()

    def _split(self, lines: Words) -> None:
        self._keep((lines - self._mask.read(lines.shape, _WORD)).tobytes())

    def _keep(self, chunk: bytes) -> None:
        try:
            self._file.write(chunk)
        except OSError as error:
            hint = "Set TMPDIR to a folder with 8 bytes free for each value and each row."
            raise InputError(f"Cannot write a temporary file: {error.strerror}.", hint) from None
        self._sizes.append(len(chunk))


def split_table(
    table: Table, terms: Terms, owner: str, ids: Any, shares: Shares
) -> tuple[JoinedRows, list[str]]:
    """Check every row, and fill `shares`. Returns what the receipt keeps, and warnings about the grid."""
    positions, grid = terms.positions(owner), terms.grid
    reader = RowReader(terms.columns_of(owner), keep_missing=not terms.clusters_rows)
    digest, row_ids, gaps = RowsDigest(), _RowIds(table, ids), list[Gap]()
    sums_of_hashes = np.zeros(len(positions), np.uint64)
    lowest, highest = np.full(len(positions), np.inf), np.full(len(positions), -np.inf)
    totals = np.zeros((describing.TOTALS, terms.dimensions), object)
    for batch, values in reader.batches(table):
        row_ids.add(batch)
        gaps += [replace(gap, row=digest.rows + gap.row) for gap in batch.gaps]
        present = ~np.isnan(values)
        on_grid = grid.encode(np.where(present, values, grid.lows[positions]), positions)
        digest.add(on_grid)
        terms.check_rows(digest.rows)
        sums_of_hashes += fingerprints(values)
        lowest, highest = np.fmin(lowest, np.fmin.reduce(values)), np.fmax(highest, np.fmax.reduce(values))
        if terms.clusters_rows:
            shares.add(with_norms(on_grid))
        else:
            totals[:, positions] += describing.totals_of(on_grid, present.T)
    if not digest.rows:
        raise no_rows(table)
    if terms.clusters_rows:
        shares.finish()
    else:
        shares.add_totals(totals)
    joined = JoinedRows(
        rows=digest.rows,
        digest=digest.hex(),
        ids_column=ids if isinstance(ids, str) else None,
        ids_digest=row_ids.finish(digest.rows),
        fingerprints=sums_of_hashes.tolist(),
        gaps=gaps,
    )
    return joined, _coarse_columns(terms, positions, highest - lowest)


class _RowIds:
    """`ids` is a column's name, the ids themselves, or None."""

    def __init__(self, table: Table, ids: Any) -> None:
        self._ids, self._digest = ids, IdsDigest()
        if isinstance(ids, str):
            table.require([ids])
        elif ids is not None:
            try:
                self._listed = iter(ids)
            except TypeError:
                raise InputError("ids must be a column's name, or a list.") from None

    def add(self, batch: Batch) -> None:
        if self._ids is None:
            return
        named = isinstance(self._ids, str)
        texts = batch.texts(self._ids) if named else list(map(as_text, islice(self._listed, len(batch))))
        if "" in texts:
            raise InputError(f"{batch.where(texts.index(''))} has no id.")
        self._digest.add(texts)

    def finish(self, rows: int) -> str | None:
        if self._ids is None:
            return None
        count = rows if isinstance(self._ids, str) else self._digest.count + sum(1 for _ in self._listed)
        if count != rows:
            raise InputError(f"There are {count:,} ids for {rows:,} rows.")
        return self._digest.hex()


def _coarse_columns(terms: Terms, positions: list[int], ranges: Floats) -> list[str]:
    """A warning for each number whose bounds are so loose that its values fall on few points of the grid."""
    warnings, sources = [], terms.column_of_each_coordinate
    for place, own_range in zip(positions, ranges, strict=True):
        column, step = sources[place], terms.grid.steps[place]
        if not column.categories and 0 < (steps := own_range / step) < min(FEW_STEPS, terms.grid.top / 8):
            warnings.append(
                f"Your values of {shown(column.name)} cover only {steps:.0f} steps of the job's grid, as "
                f"they are rounded to {step:.3g}. Tighter bounds or more bits would be more accurate."
            )
    return warnings
