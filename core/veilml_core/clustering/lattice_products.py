"""A shard's products by Ring-LWE. Each side encrypts its share of the rows once, and digests the multipliers.

With shares x = x0 + x1 and m = m0 + m1, each side multiplies its own two shares, and the lattice gives the
two cross terms. The sides' parts are the same. Each receives only ciphertexts and digests, which look uniform
under Ring-LWE, and one OT for each result, which rounds it. A pass's traffic for each row does not grow with
the columns.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from veilml_core.channel import even_spans
from veilml_core.clustering.setting import Setting
from veilml_core.conversions import from_bits
from veilml_core.lattice import fft, limbs, sampling
from veilml_core.lattice.fft import Spectrum
from veilml_core.lattice.limbs import Digits, Limbs
from veilml_core.lattice.parameters import NOISE_DEVIATION, NOISE_TAIL, Parameters
from veilml_core.lattice.rlwe import Blinding, Secret, receive_limbs, ternary_length
from veilml_core.lattice.rounding import round_shares
from veilml_core.party import Party
from veilml_core.products import Words
from veilml_core.ring import Bits, ring
from veilml_core.symmetric import Stream

BLINDING_BITS = 4  # uniform on 16 values, so wider than the noise
_SEED_BYTES = 32
_TOGETHER = 32  # columns encrypted, or multipliers digested, in one go. It bounds the working memory.
_LENGTH_OF_U_AND_S = 1 << 10  # of both sides' together, for any degree in use


@dataclass(frozen=True)
class Sizes:
    """For sums of `terms` products modulo 2^width. Both sides' noise adds up, times shares of any size."""

    width: int
    terms: int

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters.for_multipliers(self.width, self._length)

    @cached_property
    def unsent_limbs(self) -> int:
        """A digest's lowest limbs stay behind, if their loss times s fits in the room left for noise."""
        secrets_length = math.sqrt(2 * self.parameters.degree)

        def fits(count: int) -> bool:
            loss = 2 ** (count * limbs.LIMB_BITS) * secrets_length / NOISE_DEVIATION
            return (
                4 * NOISE_TAIL * NOISE_DEVIATION * math.hypot(self._length, loss)
                <= 2**self.parameters.scale_bits
            )

        return sum(map(fits, range(1, limbs.limb_count(self.parameters.modulus_bits))))

    @property
    def digest_bits(self) -> int:
        return self.parameters.modulus_bits - self.unsent_limbs * limbs.LIMB_BITS

    @property
    def _length(self) -> float:
        return math.hypot(math.sqrt(2 * self.terms) * 2 ** (self.width - 1), _LENGTH_OF_U_AND_S)


def dot_sizes(setting: Setting) -> Sizes:
    return Sizes(setting.distance_width - 1, setting.columns)


def sum_sizes(setting: Setting, rows: int) -> Sizes:
    return Sizes(setting.sum_width, rows)


class LatticeProducts:
    """The core's `RowProducts`. Each of the two encryptions is made when it is first needed."""

    def __init__(self, setting: Setting, columns: Words) -> None:
        self._setting, self._columns = setting, columns
        self._for_dots: _EncryptedByBatch | None = None
        self._for_sums: _EncryptedByColumn | None = None

    def dot(self, party: Party, points: Words) -> Words:
        if self._for_dots is None:
            self._for_dots = _EncryptedByBatch(party, dot_sizes(self._setting), self._columns)
        cross_terms = [
            self._for_dots.cross_terms(party, points[span]) for span in even_spans(len(points), _TOGETHER)
        ]
        return points @ self._columns + np.vstack(cross_terms)

    def sums(self, party: Party, flags: Bits) -> Words:
        if self._for_sums is None:
            sizes = sum_sizes(self._setting, flags.shape[1])
            self._for_sums = _EncryptedByColumn(party, sizes, self._columns)
        weights = from_bits(party, flags[None], ring(self._setting.sum_width)).astype(np.uint64, copy=False)
        cross_terms = [
            self._for_sums.cross_terms(party, weights[span]) for span in even_spans(len(weights), _TOGETHER)
        ]
        return np.column_stack([weights @ self._columns.T + np.vstack(cross_terms), weights.sum(axis=1)])


class _EncryptedByBatch:
    """For dot products: an a for each column, and an s for each batch of rows.

    The batches share their a's, so one digest of a point serves them all.
    """

    def __init__(self, party: Party, sizes: Sizes, columns: Words) -> None:
        self._sizes, parameters, bits = sizes, sizes.parameters, sizes.parameters.modulus_bits
        public = sampling.public_polynomials(parameters, _joint_seed(party), range(len(columns) + 1))
        self._first_public, self._public = Spectrum.of(public[:, :1], bits), public[:, 1:]

        batches = even_spans(columns.shape[1], parameters.degree)
        self._secrets = [Secret.ternary(parameters, Stream.random()) for _ in batches]
        groups = even_spans(len(columns), _TOGETHER)
        self._send_ciphertexts(party, public[:, :1], [None] * len(batches))
        for group in groups:
            self._send_ciphertexts(
                party, self._public[:, group], [columns[group, batch] for batch in batches]
            )

        firsts = [receive_limbs(party.receive, parameters, 1, parameters.degree) for _ in batches]
        self._their_firsts = [Spectrum.of(first, bits) for first in firsts]
        self._theirs = _receive_ciphertexts(party, parameters, groups, batches)
        self._batches = batches

    def _send_ciphertexts(self, party: Party, public: Limbs, batches: Sequence[Words | None]) -> None:
        bits = self._sizes.parameters.modulus_bits
        spectra = Spectrum.of(public, bits, self._secrets[0].length)
        for secret, values in zip(self._secrets, batches, strict=True):
            party.send(limbs.pack(secret.encrypt(spectra, values), bits))

    def cross_terms(self, party: Party, points: Words) -> Words:
        """[point, row]: shares of each side's points times the other's rows."""
        parameters, bits = self._sizes.parameters, self._sizes.parameters.modulus_bits
        weights = limbs.weights_of(np.ascontiguousarray(points), parameters.width)
        blinding = Blinding(parameters, BLINDING_BITS, len(points))
        digests = blinding.digest(limbs.weighted_sums(weights, self._public, bits), self._first_public)
        _send_digests(party, self._sizes, digests)

        digesting = [
            blinding.share(limbs.weighted_sums(weights, self._theirs[..., batch], bits), first)
            for first, batch in zip(self._their_firsts, self._batches, strict=True)
        ]
        their_digests = _receive_digests(party, self._sizes, len(points))
        spectra = Spectrum.of(their_digests, bits, self._secrets[0].length)
        shares = []
        for secret, share in zip(self._secrets, digesting, strict=True):
            encrypting = spectra.times(-secret.frequencies)
            digits = encrypting.digits(share.shape[-1])
            limbs.add_shifted(digits, encrypting.digit_bits, share)
            shares.append(encrypting.carry(digits))
        return round_shares(party, parameters, np.concatenate(shares, axis=-1))


class _EncryptedByColumn:
    """For sums over rows: an a for each batch of rows, and an s for each column.

    The columns share their a's, so one digest of a line of weights serves them all. The constant
    coefficient of b(X) m(1/X) is the dot product of the two polynomials' coefficients.
    """

    def __init__(self, party: Party, sizes: Sizes, columns: Words) -> None:
        self._sizes, self._seed, parameters = sizes, _joint_seed(party), sizes.parameters
        degree, bits = parameters.degree, parameters.modulus_bits
        batches = even_spans(columns.shape[1], degree)
        # b_0 follows the rows as a batch of zeros, whose weights are u.
        self._batches = [*batches, slice(columns.shape[1], columns.shape[1] + degree)]

        groups = even_spans(len(columns), _TOGETHER)
        spectra = Spectrum.of(self._public(), bits, ternary_length(parameters))
        self._mirrored_secrets = np.empty((len(columns), degree), np.int8)  # s(1/X)
        for group in groups:
            secrets = Secret.ternary(parameters, Stream.random(), group.stop - group.start)
            for number, values in enumerate([*(columns[group, batch] for batch in batches), None]):
                party.send(limbs.pack(secrets.encrypt(spectra[number : number + 1], values), bits))
            self._mirrored_secrets[group] = fft.inverse(secrets.frequencies.conj())

        theirs = _receive_ciphertexts(party, parameters, groups, self._batches)
        self._theirs = theirs.swapaxes(1, 2)  # [limb, row, column]

    def cross_terms(self, party: Party, weights: Words) -> Words:
        """[line, column]: shares of each side's weights [line, row] times the other's columns."""
        parameters, bits = self._sizes.parameters, self._sizes.parameters.modulus_bits
        outline = 2, len(weights), parameters.degree
        masks, noise = sampling.uniform_digits(Stream.random(), outline, BLINDING_BITS)[0]  # u and e'
        multipliers = limbs.weights_of(np.hstack([weights, masks.view(np.uint64)]), parameters.width)
        digests = self._public_sums(multipliers)
        digests[0] += noise
        _send_digests(party, self._sizes, limbs.carry(digests, bits))

        shares = limbs.weighted_sums(multipliers, self._theirs, bits)
        their_digests = _receive_digests(party, self._sizes, len(weights))
        secrets = self._mirrored_secrets[None].astype(np.float64)
        shares -= limbs.weighted_sums(secrets, their_digests.swapaxes(1, 2), bits).swapaxes(1, 2)
        return round_shares(party, parameters, limbs.carry(shares, bits))

    def _public(self) -> Limbs:
        return sampling.public_polynomials(self._sizes.parameters, self._seed, range(len(self._batches)))

    def _public_sums(self, multipliers: NDArray[np.float64]) -> Digits:
        """[digit, line, N]: the sum over the batches of a(X) m(1/X), from digits [digit, line, row]."""
        spectra = Spectrum.of(self._public(), self._sizes.parameters.modulus_bits)
        polynomial = np.empty((*multipliers.shape[:-1], self._sizes.parameters.degree))
        total = np.zeros(
            (len(spectra.frequencies), multipliers.shape[1], self._sizes.parameters.degree // 2), complex
        )
        for number, batch in enumerate(self._batches):
            size = batch.stop - batch.start
            polynomial[..., :size], polynomial[..., size:] = multipliers[..., batch], 0
            # Putting 1/X for X conjugates a polynomial's frequencies.
            total += spectra[number : number + 1].times_digits(fft.forward(polynomial).conj()).frequencies
        return fft.inverse(total)


def _receive_ciphertexts(
    party: Party, parameters: Parameters, groups: list[slice], batches: list[slice]
) -> Limbs:
    """[limb, column, row], from one message for each batch of each group of columns."""
    outline = limbs.limb_count(parameters.modulus_bits), groups[-1].stop, batches[-1].stop
    ciphertexts = np.empty(outline, np.uint16)
    for group, batch in product(groups, batches):
        part = ciphertexts[:, group, batch]
        part[:] = receive_limbs(party.receive, parameters, *part.shape[1:])
    return ciphertexts


def _send_digests(party: Party, sizes: Sizes, digests: Limbs) -> None:
    party.send(limbs.pack(digests[sizes.unsent_limbs :], sizes.digest_bits))
    party.flush()  # so that they travel while this side works out its share


def _receive_digests(party: Party, sizes: Sizes, count: int) -> Limbs:
    shape = count, sizes.parameters.degree
    sent = limbs.unpack(party.receive(math.prod(shape) * sizes.digest_bits // 8), sizes.digest_bits, shape)
    return np.concatenate([np.zeros((sizes.unsent_limbs, *shape), sent.dtype), sent])


def _joint_seed(party: Party) -> bytes:
    """Fresh for each encryption. Both sides use the same a's, each with its own s."""
    own = os.urandom(_SEED_BYTES)
    party.send(own)
    return bytes(a ^ b for a, b in zip(own, party.receive(_SEED_BYTES), strict=True))
