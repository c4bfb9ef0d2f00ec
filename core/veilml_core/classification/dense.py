"""Scores of many rows by a lattice product in which the user encrypts. See `veilml_core.lattice`.

Each line of the table but the bias has a polynomial v_j, whose coefficients are what a batch's rows
multiply that line by. The m_j are one class's entries of -M1. The session's id, which the runner drew,
fixes the a_j, and the user draws an s for each batch.

A cheating user can steer u into its scores, and read as many bits of it as it pays for. So u and e' are
fresh for each batch and class, and are several times wider than the bits that a row yields.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from veilml_core import best_of_k
from veilml_core.channel import even_spans
from veilml_core.classification.product import MOST_CHUNK_BYTES, RunnerShares, UserShares
from veilml_core.cost import Cost
from veilml_core.lattice import limbs, sampling
from veilml_core.lattice.fft import Spectrum
from veilml_core.lattice.limbs import Digits, Limbs
from veilml_core.lattice.parameters import Parameters
from veilml_core.lattice.rlwe import Blinding, Secret, receive_limbs, ternary_length
from veilml_core.lattice.rounding import round_shares, rounding_cost
from veilml_core.ot.interface import OtCost
from veilml_core.ot.lookup import levels
from veilml_core.party import Party
from veilml_core.ring import Elements, ring
from veilml_core.shape import Rows, Shape
from veilml_core.symmetric import Stream

MOST_LINES = 4096
MESSAGE_LINES = 8  # encrypted and sent together
_SUMMED_MESSAGES = 16  # that the runner multiplies in one go
_MOST_KEPT_BYTES = 64 << 20  # of the a_j's spectra, which a session otherwise makes again for each batch


class DenseProduct:
    def __init__(self, shape: Shape) -> None:
        self.shape, self.lines = shape, shape.lines - 1
        self.blinding_bits = 4 * levels(shape.classes) + 8
        table_noise_bits = shape.width + 6 + math.log2(max(self.lines, 1)) / 2
        self.parameters = Parameters.with_room(
            shape.width, 1 + max(table_noise_bits, self.blinding_bits + 13)
        )

    @property
    def most_rows(self) -> int:
        digest_bytes = self.shape.columns * self.parameters.degree * self.parameters.size
        if not 0 < self.lines <= MOST_LINES or not 0 < digest_bytes <= MOST_CHUNK_BYTES // 4:
            return 0
        return MOST_CHUNK_BYTES // (self.lines * self.parameters.size)

    def cost(self, rows: int, ots: OtCost) -> Cost:
        degree, size, columns = self.parameters.degree, self.parameters.size, self.shape.columns
        each_batch = Cost(1.2e-9 * self.lines + 12e-9 * (columns + 0.5), columns + 1) * (degree * size)
        each_row = Cost(1.2e-9 + 0.01e-9 * columns * size, 1) * (self.lines * size)
        return (
            each_batch * -(-rows // degree)
            + each_row * rows
            + rounding_cost(self.parameters, rows * columns, ots)
        )

    def user(self, session: bytes, table: Elements) -> UserShares:
        return DenseUser(self, session, table).shares

    def runner(self, session: bytes, table: Elements) -> RunnerShares:
        return DenseRunner(self, session, table).shares

    def work_ahead(self, party: Party, rows: int) -> None:
        """The runner makes the later OTs while the user encrypts, and the user while the runner sums."""
        shape = self.shape
        best_of_k.work_ahead(party, shape.classes, shape.width, rows, earlier_ots=rows * shape.columns)

    def messages(self) -> list[range]:
        """The lines of each message. Line j has the polynomial a_j; a_0 takes the bias's place."""
        return [
            range(first, min(first + MESSAGE_LINES, self.lines + 1))
            for first in range(1, self.lines + 1, MESSAGE_LINES)
        ]


class DenseUser:
    def __init__(self, product: DenseProduct, session: bytes, table: Elements) -> None:
        self._product, self._parameters, self._session = product, product.parameters, session
        self._bias, self._weights = table[:, :1], limbs.weights_of(table[:, 1:], product.shape.width)
        self._spectra: dict[range, Spectrum] = {}

    def shares(self, party: Party, rows: Rows) -> Elements:
        """The user sees digests, which hide -M1. The runner sees ciphertexts, which hide the rows."""
        parameters, integers = self._parameters, ring(self._parameters.width)
        values, batches = line_values(self._product.shape, rows), even_spans(len(rows), parameters.degree)
        secrets = [Secret.ternary(parameters, Stream.random()) for _ in batches]
        for secret, batch in zip(secrets, batches, strict=True):
            for ciphertexts in self._encrypt(secret, values[:, batch]):
                party.send(limbs.pack(ciphertexts, parameters.modulus_bits))
        party.flush()
        self._product.work_ahead(party, len(rows))
        own_sums = limbs.weighted_sums(self._weights, limbs.limbs_of(values), parameters.width)
        own_scores = limbs.read_bits(limbs.carry(own_sums, parameters.width), 0, integers)
        noisy_shares = []
        for secret, batch in zip(secrets, batches, strict=True):
            digests = receive_limbs(party.receive, parameters, len(self._bias), parameters.degree)
            noisy_shares.append(secret.share(digests, batch.stop - batch.start))
        shares = round_shares(party, parameters, np.concatenate(noisy_shares, axis=-1))
        return integers.add(integers.add(shares, own_scores), self._bias)

    def _encrypt(self, secret: Secret, values: NDArray[np.unsignedinteger]) -> Iterator[Limbs]:
        yield secret.encrypt(self._public(range(1)))
        for lines in self._product.messages():
            yield secret.encrypt(self._public(lines), values[lines.start - 1 : lines.stop - 1])

    def _public(self, lines: range) -> Spectrum:
        if spectrum := self._spectra.get(lines):
            return spectrum
        polynomials = sampling.public_polynomials(self._parameters, self._session, lines)
        spectrum = Spectrum.of(polynomials, self._parameters.modulus_bits, ternary_length(self._parameters))
        if spectrum.frequencies.nbytes // len(lines) * lines.stop <= _MOST_KEPT_BYTES:
            self._spectra[lines] = spectrum
        return spectrum


class DenseRunner:
    def __init__(self, product: DenseProduct, session: bytes, table: Elements) -> None:
        self._product, self._parameters, self._session = product, product.parameters, session
        self._bias, self._weights = table[:, :1], limbs.weights_of(table[:, 1:], product.shape.width)
        self._first_public = self._spectrum(sampling.public_polynomials(self._parameters, session, range(1)))
        self._public_sums = self._sums(
            sampling.public_polynomials(self._parameters, session, lines) for lines in product.messages()
        )

    def shares(self, party: Party, rows: int) -> Elements:
        parameters, noisy_shares = self._parameters, []
        batches = even_spans(rows, parameters.degree)
        self._product.work_ahead(party, rows)
        blindings = [Blinding(parameters, self._product.blinding_bits, len(self._bias)) for _ in batches]
        for blinding in blindings:
            digests = blinding.digest(self._public_sums, self._first_public)
            party.send(limbs.pack(digests, parameters.modulus_bits))
        party.flush()
        for blinding, batch in zip(blindings, batches, strict=True):
            first_ciphertext = self._spectrum(receive_limbs(party.receive, parameters, 1, parameters.degree))
            sums = self._sums(
                receive_limbs(party.receive, parameters, len(lines), batch.stop - batch.start)
                for lines in self._product.messages()
            )
            noisy_shares.append(blinding.share(sums, first_ciphertext))
        shares = round_shares(party, parameters, np.concatenate(noisy_shares, axis=-1))
        return ring(parameters.width).add(shares, self._bias)

    def _spectrum(self, polynomial: Limbs) -> Spectrum:
        return Spectrum.of(polynomial, self._parameters.modulus_bits)

    def _sums(self, messages: Iterator[Limbs]) -> Digits:
        """For each class, the sum over the lines of its entry times the line's polynomial."""
        step, sums = MESSAGE_LINES * _SUMMED_MESSAGES, np.zeros((), np.int64)
        for first in range(0, self._product.lines, step):
            polynomials = np.concatenate(list(islice(messages, _SUMMED_MESSAGES)), axis=1)
            weights = self._weights[..., first : first + step]
            sums = sums + limbs.weighted_sums(weights, polynomials, self._parameters.modulus_bits)
        return sums


def line_values(shape: Shape, rows: Rows) -> NDArray[np.unsignedinteger]:
    """[line - 1, row]: a flag for each entry of a choice, then the numbers."""
    small = max(shape.numbers, default=0) <= limbs.LIMB_BITS
    values = np.empty((shape.lines - 1, len(rows)), np.uint16 if small else np.uint32)
    choices = np.ascontiguousarray(rows.choices.T)
    for chosen, first, entries in zip(choices, shape.first_lines, shape.choices, strict=True):
        values[first - 1 : first + entries - 2] = chosen == np.arange(1, entries, dtype=np.uint32)[:, None]
    values[len(values) - len(shape.numbers) :] = rows.dense_numbers.T
    return values
