"""Scores of long rows, such as texts, by a lattice product in which the runner encrypts.

The v_j are one class's entries of -M1, r coefficients apart, under an s for that class. The user's m_j hold
up to r rows, reversed, so that row i's score is coefficient i of the product. See `veilml_core.lattice`.

A cheating user can spend the bits that it pays for on learning s. So s is as wide as the noise, and a key
answers at most N / 4 bits. The user's products go through FFTs whose time does not depend on the rows.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from veilml_core.channel import even_spans
from veilml_core.classification.product import MOST_CHUNK_BYTES, RunnerShares, UserShares
from veilml_core.cost import Cost
from veilml_core.errors import InputError, Reason, VeilError
from veilml_core.lattice import fft, limbs, sampling
from veilml_core.lattice.fft import Spectrum
from veilml_core.lattice.limbs import Limbs
from veilml_core.lattice.parameters import NOISE_DEVIATION, Parameters
from veilml_core.lattice.rlwe import Secret, receive_limbs
from veilml_core.lattice.rounding import round_shares, rounding_cost
from veilml_core.ot.interface import OtCost
from veilml_core.ot.lookup import levels
from veilml_core.party import Party
from veilml_core.ring import Buffer, Elements, ring
from veilml_core.shape import Rows, Shape, SparseNumbers
from veilml_core.symmetric import Stream

DEGREE = 4096
MOST_MODULUS_BITS = 96  # under the degree's own bound, since part of s may leak
KEY_BITS = DEGREE // 4  # that one key answers
SEED_SIZE = 32
SPACINGS = 1, 2, 4, 8, 16, 32, 64
_MOST_LENGTH = 1 << 31  # of a digest's multipliers, for the FFT to be exact in 16-bit digits
_TILE_POLYNOMIALS = 256  # of multipliers, transformed together


@dataclass(frozen=True)
class Layout:
    """Where a table lies in its polynomials. Check `fits` before using anything else."""

    shape: Shape
    spacing: int = 1  # r
    guard_bits: int = 2  # under each score, that the noise must leave alone

    @property
    def polynomials(self) -> int:
        """For each class, without b_0."""
        return -(-self.shape.lines * self.spacing // DEGREE)

    @property
    def rows_per_key(self) -> int:
        return KEY_BITS // levels(self.shape.classes)

    @cached_property
    def noise_length(self) -> float:
        """The Euclidean length of all that multiplies noise: the rows, u and s."""
        return math.sqrt(self.spacing * self.shape.squared_row_length + 2 * DEGREE * NOISE_DEVIATION**2)

    @cached_property
    def modulus_bits(self) -> int:
        bits = self.shape.width + self.guard_bits + 6 + math.ceil(math.log2(self.noise_length))
        return -(-bits // 8) * 8

    @property
    def parameters(self) -> Parameters:
        return Parameters(DEGREE, self.modulus_bits, self.shape.width)

    @property
    def polynomial_bytes(self) -> int:
        return DEGREE * self.modulus_bits // 8

    @property
    def key_bytes(self) -> int:
        return SEED_SIZE + self.shape.columns * (1 + self.polynomials) * self.polynomial_bytes

    @property
    def fits(self) -> bool:
        secure = self.modulus_bits <= MOST_MODULUS_BITS
        small = self.key_bytes <= MOST_CHUNK_BYTES and self.noise_length <= _MOST_LENGTH
        return secure and small and self.shape.classes > 1

    @property
    def key_cost(self) -> Cost:
        coefficient_bytes = (self.shape.classes + 1) * (1 + self.polynomials) * self.polynomial_bytes
        return Cost(0.3e-3 + 3e-9 * coefficient_bytes, self.key_bytes)

    def digests_cost(self, rows: int) -> Cost:
        transforms = 30e-6 * (1 + self.polynomials) + 3.5e-9 * self.shape.classes * self.polynomial_bytes
        sums = 0.1e-9 * self.shape.classes * self.polynomials * self.polynomial_bytes
        return Cost(transforms + sums, self.polynomial_bytes) * -(-rows // self.spacing)

    def spread(self, entries: Elements) -> Elements:
        """One class's entries as coefficients [1 + polynomial, N]. The first, for b_0, is zero."""
        coefficients = np.zeros((1 + self.polynomials, DEGREE), entries.dtype)
        coefficients[1:].reshape(-1)[:: self.spacing][: len(entries)] = entries
        return coefficients

    def public_polynomials(self, seed: bytes) -> Limbs:
        return sampling.public_polynomials(self.parameters, seed, range(1 + self.polynomials))


class TableKey:
    """The runner's secrets for one encrypted table, and the count of rows that they may still answer.

    It must stay in the memory of the process that made it: a copy would have a count of its own.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._secret_seed = os.urandom(SEED_SIZE)
        self.rows_left, self._lock = layout.rows_per_key, threading.Lock()

    def encrypt(self, table: Elements) -> Iterator[bytes]:
        """A fresh public seed, then each class's ciphertexts. They tell the user nothing of the table."""
        public_seed, secrets = os.urandom(SEED_SIZE), self._secrets()
        yield public_seed
        public = Spectrum.of(
            self.layout.public_polynomials(public_seed), self.layout.modulus_bits, secrets.length
        )
        for frequencies, entries in zip(secrets.frequencies, table, strict=True):
            ciphertexts = replace(secrets, frequencies=frequencies).encrypt(
                public, self.layout.spread(entries)
            )
            yield limbs.pack(ciphertexts, self.layout.modulus_bits)

    def spend(self, rows: int) -> None:
        """Count rows against the key, before they are answered."""
        with self._lock:
            if rows > self.rows_left:
                raise VeilError(
                    Reason.TABLE_KEY_RETIRED, "The encrypted table has answered all the rows that it may."
                )
            self.rows_left -= rows

    def shares(self, rows: int, read: Callable[[int], Buffer]) -> Limbs:
        """Noisy shares [limb, class - 1, row] from the user's digests, which hide its rows."""
        self.spend(rows)
        layout, secrets = self.layout, self._secrets()
        shares = [
            secrets.share(receive_limbs(read, layout.parameters, 1, DEGREE), layout.spacing)
            for _ in range(0, rows, layout.spacing)
        ]
        return np.concatenate(shares, axis=-1)[..., :rows]

    def _secrets(self) -> Secret:
        return Secret.as_wide_as_noise(
            self.layout.parameters, Stream(self._secret_seed), self.layout.shape.columns
        )


class EncryptedTable:
    """The user's end of a `TableKey`. It adds the user's own table, so that it holds encryptions of W."""

    def __init__(self, layout: Layout, table: Elements, read: Callable[[int], Buffer]) -> None:
        self.layout, parameters = layout, layout.parameters
        public = self._spectrum(layout.public_polynomials(bytes(read(SEED_SIZE))))
        self._form = replace(public, frequencies=public.frequencies[:, :0])
        # [frequency, polynomial, class, digit], with the a_j in the first class's place.
        self._matrices = np.empty(
            (DEGREE // 2, 1 + layout.polynomials, 1 + len(table), len(public.frequencies)), complex
        )
        self._matrices[:, :, 0] = public.frequencies.T
        for number, entries in enumerate(table, 1):
            digits = receive_limbs(read, parameters, 1 + layout.polynomials, DEGREE).astype(np.int64)
            own = limbs.limbs_of(layout.spread(entries))[: limbs.limb_count(parameters.width)]
            limbs.add_shifted(digits, limbs.LIMB_BITS, own, parameters.scale_bits)
            self._matrices[:, :, number] = self._spectrum(
                limbs.carry(digits, parameters.modulus_bits)
            ).frequencies.T

    def digest(self, rows: Rows, write: Callable[[bytes], None]) -> Limbs:
        """Write a digest for each r rows, and give the noisy shares [limb, class - 1, row]."""
        return self.digest_under(Stream.random(), rows, write)

    def digest_under(self, noise: Stream, rows: Rows, write: Callable[[bytes], None]) -> Limbs:
        layout, shares = self.layout, []
        step = layout.spacing * max(1, _TILE_POLYNOMIALS // (layout.polynomials + layout.shape.classes))
        for start in range(0, len(rows), step):
            multipliers = _multipliers(layout, rows[start : start + step])
            multipliers[:, 0] = sampling.noise(noise, (len(multipliers), DEGREE))  # u
            products = self._products(multipliers)
            digests = products[:, 0].digits()
            digests[0] += sampling.noise(noise, digests.shape[1:])  # e'
            for digest in products.carry(digests).swapaxes(0, 1):
                write(limbs.pack(digest, layout.modulus_bits))
            shares += list(products.carry(products[:, 1:].digits(layout.spacing)).swapaxes(0, 1))
        return np.concatenate(shares, axis=-1)[..., : len(rows)]

    def _products(self, multipliers: NDArray[np.float64]) -> Spectrum:
        """[digest, class]: the sum over the polynomials of each multiplier times a_j, and times each b_j."""
        frequencies, polynomials, classes, digits = self._matrices.shape
        by_frequency = np.ascontiguousarray(fft.forward(multipliers).transpose(2, 0, 1))
        sums = by_frequency @ self._matrices.reshape(frequencies, polynomials, -1)
        return replace(
            self._form, frequencies=sums.reshape(frequencies, -1, classes, digits).transpose(3, 1, 2, 0)
        )

    def _spectrum(self, polynomials: Limbs) -> Spectrum:
        return Spectrum.of(polynomials, self.layout.modulus_bits, self.layout.noise_length)


def _multipliers(layout: Layout, rows: Rows) -> NDArray[np.float64]:
    """[digest, 1 + polynomial, N]. Row i's number for the line at X^k is the coefficient of X^(i - k)."""
    row, line, value = _entries(layout.shape, rows)
    if np.bincount(row, value**2).max() > layout.shape.squared_row_length * (1 + 1e-9):
        raise InputError("A row's numbers are longer than the model's shape allows.")
    digest, place = np.divmod(row, layout.spacing)
    polynomial, power = np.divmod(line * layout.spacing, DEGREE)
    multipliers = np.zeros((-(-len(rows) // layout.spacing), 1 + layout.polynomials, DEGREE))
    multipliers[digest, 1 + polynomial, (place - power) % DEGREE] = np.where(
        power > 0, -value, value
    )  # X^N = -1
    return multipliers


def _entries(shape: Shape, rows: Rows) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
    """The row, the line and the value of everything that the rows multiply the table by."""
    each_row, numbers = np.arange(len(rows)), rows.numbers
    chosen_lines = np.array(shape.first_lines, np.intp) + np.maximum(rows.choices, 1) - 1
    parts = [
        (each_row, np.zeros_like(each_row), np.ones(len(rows))),  # the bias
        (each_row.repeat(len(shape.choices)), chosen_lines.ravel(), (rows.choices > 0).ravel()),
    ]
    first_number = shape.lines - len(shape.numbers)
    if isinstance(numbers, SparseNumbers):
        parts.append((numbers.row_of_each_value(), first_number + numbers.terms, numbers.values))
    else:
        row, term = np.indices(numbers.shape).reshape(2, -1)
        parts.append((row, first_number + term, numbers.ravel()))
    row, line, value = map(np.concatenate, zip(*parts, strict=True))
    return row, line, value


class SparseProduct:
    """In a stream: each run of rows gets a key of its own, which the lane then forgets."""

    def __init__(self, shape: Shape) -> None:
        self._layouts = [layout for spacing in SPACINGS if (layout := Layout(shape, spacing)).fits]

    @property
    def most_rows(self) -> int:
        if not self._layouts:
            return 0
        rows = self._layouts[0].rows_per_key
        layout = self._layout(rows)
        return rows * max(1, MOST_CHUNK_BYTES // self._bytes(layout, rows))

    def cost(self, rows: int, ots: OtCost) -> Cost:
        total = Cost()
        for layout, span in self._keys(rows):
            count = span.stop - span.start
            total += layout.key_cost + layout.digests_cost(count)
            total += rounding_cost(layout.parameters, count * layout.shape.columns, ots)
        return total

    def user(self, session: bytes, table: Elements) -> UserShares:
        return partial(self._user_shares, table)

    def runner(self, session: bytes, table: Elements) -> RunnerShares:
        return partial(self._runner_shares, table)

    def _user_shares(self, table: Elements, party: Party, rows: Rows) -> Elements:
        shares = []
        for layout, span in self._keys(len(rows)):
            noisy = EncryptedTable(layout, table, party.receive).digest(rows[span], party.send)
            shares.append(round_shares(party, layout.parameters, noisy))
        return np.concatenate(shares, axis=1)

    def _runner_shares(self, table: Elements, party: Party, rows: int) -> Elements:
        shares = []
        for layout, span in self._keys(rows):
            key = TableKey(layout)
            for message in key.encrypt(table):
                party.send(message)
            shares.append(
                round_shares(party, layout.parameters, key.shares(span.stop - span.start, party.receive))
            )
        return np.concatenate(shares, axis=1)

    def _keys(self, rows: int) -> list[tuple[Layout, slice]]:
        spans = even_spans(rows, self._layouts[0].rows_per_key)
        return [(self._layout(span.stop - span.start), span) for span in spans]

    def _layout(self, rows: int) -> Layout:
        """The spacing that sends the fewest bytes, and the smaller on a tie."""
        return min(self._layouts, key=lambda layout: self._bytes(layout, rows))

    @staticmethod
    def _bytes(layout: Layout, rows: int) -> int:
        return layout.key_bytes + -(-rows // layout.spacing) * layout.polynomial_bytes


@lru_cache(maxsize=32)
def call_layout(shape: Shape) -> Layout:
    """For a call, where a circuit takes the noisy shares as they are; see `circuit_shares`."""
    return Layout(shape, guard_bits=levels(shape.classes) + 2)


def circuit_shares(layout: Layout, noisy: Limbs, runner: bool) -> Elements:
    """Shares, with guard bits, of scores that rank as the exact ones do.

    Noise and truncation move a score by under 4 of its lowest units. The runner takes 4 k off class k's,
    which settles ties for the lower class and is less than the gap between two unequal scores.
    """
    integers = ring(layout.shape.width + layout.guard_bits)
    shares = limbs.read_bits(noisy, layout.parameters.scale_bits - layout.guard_bits, integers)
    handicaps = integers.from_ints(4 * np.arange(1, layout.shape.classes)[:, None])
    return integers.subtract(shares, handicaps) if runner else shares
