"""Paillier encryption with g = n + 1 (Paillier, Eurocrypt 1999).

A token's key is of that paper's fast kind: its randomisers come from subgroups of secret 256-bit prime
order, so that its holder raises to 256 bits in place of 1536. The ciphertexts are ordinary ones.
"""

import hashlib
import secrets
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import accumulate, count
from operator import getitem
from typing import SupportsInt

import gmpy2
from gmpy2 import mpz

from veilml_core.errors import Reason, VeilError
from veilml_core.mapping import Mapper, serial_map

DEFAULT_BITS = 3072
MIN_BITS = 2048
MAX_BITS = 8192
SUBGROUP_BITS = 256
_WINDOW_BITS = 6
_SMALL_PRIMES = gmpy2.primorial(1 << 14)


def to_bytes(value: SupportsInt, size: int) -> bytes:
    return int(value).to_bytes(size, "big")


def _power(base: mpz, exponent: mpz, modulus: mpz) -> mpz:
    with gmpy2.context(allow_release_gil=True):
        return gmpy2.powmod_sec(base, exponent, modulus)


def _check_size(bits: int) -> None:
    if not MIN_BITS <= bits <= MAX_BITS:
        raise VeilError(Reason.WEAK_KEY, f"The modulus has {bits} bits, not {MIN_BITS} to {MAX_BITS}.")


@dataclass(frozen=True)
class PublicKey:
    n: int

    def __post_init__(self) -> None:
        _check_size(self.n.bit_length())
        if gmpy2.gcd(self.n, _SMALL_PRIMES) != 1 or gmpy2.is_square(self.n):
            raise VeilError(Reason.WEAK_KEY, "The modulus is easy to factor.", "Generate a new key.")

    @classmethod
    def from_bytes(cls, data: bytes) -> "PublicKey":
        return cls(int.from_bytes(data, "big"))

    def to_bytes(self) -> bytes:
        return to_bytes(self.n, self.size)

    @property
    def size(self) -> int:
        return (self.n.bit_length() + 7) // 8

    @property
    def ciphertext_size(self) -> int:
        return 2 * self.size

    @cached_property
    def key_id(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:32]

    @cached_property
    def _square(self) -> mpz:
        return mpz(self.n) ** 2

    def parse_ciphertexts(self, data: bytes) -> list[mpz]:
        """Split fixed-width big-endian ciphertexts, and refuse any outside 1 to n^2 - 1."""
        size = self.ciphertext_size
        values = [mpz.from_bytes(data[start : start + size], "big") for start in range(0, len(data), size)]
        if len(data) % size or not all(0 < value < self._square for value in values):
            raise VeilError(Reason.CIPHERTEXT_OUT_OF_RANGE, "A ciphertext does not fit its public key.")
        return values

    def join_ciphertexts(self, ciphertexts: list[mpz]) -> bytes:
        return b"".join(value.to_bytes(self.ciphertext_size, "big") for value in ciphertexts)

    def add(self, ciphertext: mpz, plaintext: int) -> mpz:
        """Add a known number to the encrypted one. The randomiser stays as it was."""
        return ciphertext * (1 + mpz(plaintext) * self.n) % self._square

    def encrypt(self, plaintext: int) -> mpz:
        return self.add(_power(mpz(1 + secrets.randbelow(self.n - 1)), mpz(self.n), self._square), plaintext)

    def __repr__(self) -> str:
        return f"PublicKey({self.key_id})"


@dataclass(frozen=True, repr=False)
class _Factor:
    """One prime of the modulus, with the order of the randomisers modulo its square."""

    prime: mpz
    order: mpz
    cofactor: mpz

    @cached_property
    def square(self) -> mpz:
        return self.prime**2

    @cached_property
    def _unscale(self) -> mpz:
        return gmpy2.invert(self.order * self.cofactor, self.prime)

    @cached_property
    def _powers(self) -> list[list[mpz]]:
        """Line i holds g^(j * 64^i) for each j, where g generates the randomisers."""
        exponent = self.prime * (self.prime - 1) // self.order
        step = next(g for base in count(2) if (g := _power(mpz(base), exponent, self.square)) != 1)
        lines = []
        for _ in range(0, self.order.bit_length(), _WINDOW_BITS):
            *line, step = accumulate([mpz(1)] + [step] * (1 << _WINDOW_BITS), self._multiply)
            lines.append(line)
        return lines

    def _multiply(self, left: mpz, right: mpz) -> mpz:
        return left * right % self.square

    def randomiser(self) -> mpz:
        exponent = 1 + secrets.randbelow(self.order)
        if self.order == self.prime - 1:
            return _power(mpz(exponent), self.prime, self.square)
        digits = (exponent >> start & (1 << _WINDOW_BITS) - 1 for start in count(0, _WINDOW_BITS))
        return reduce(self._multiply, map(getitem, self._powers, digits))

    def decrypt(self, ciphertext: mpz) -> mpz:
        return _power(ciphertext, self.order, self.square) // self.prime * self._unscale % self.prime


def _random_prime(bits: int, divisor: int = 1) -> int:
    """A prime p whose two top bits are set, such that `divisor` divides p - 1."""
    step = 2 * divisor
    low, high = (3 << bits - 2) // step + 1, (1 << bits) // step
    with gmpy2.context(allow_release_gil=True):
        while True:
            candidate = mpz(low + secrets.randbelow(high - low)) * step + 1
            if gmpy2.gcd(candidate, _SMALL_PRIMES) == 1 and gmpy2.is_prime(candidate, 30):
                return int(candidate)


@dataclass(frozen=True)
class PrivateKey:
    """Two primes. `orders` are p - 1 and q - 1, or for a fast key a prime factor of each.

    A fast key decrypts only what its own `encrypt` made, with any number added since.
    """

    primes: tuple[int, int] = field(repr=False)
    orders: tuple[int, int] = field(repr=False)
    public: PublicKey = field(init=False)

    def __post_init__(self) -> None:
        p, q = self.primes
        object.__setattr__(self, "public", PublicKey(p * q))
        for prime, order in zip(self.primes, self.orders, strict=True):
            if order.bit_length() < SUBGROUP_BITS or (prime - 1) % order or gmpy2.gcd(p, q) != 1:
                raise VeilError(Reason.WEAK_KEY, "The private key's parts do not fit.", "Generate a new key.")

    @classmethod
    def generate(
        cls, bits: int = DEFAULT_BITS, *, fast: bool = False, mapper: Mapper = serial_map
    ) -> "PrivateKey":
        def factor(size: int) -> tuple[int, int]:
            divisor = _random_prime(SUBGROUP_BITS) if fast else 1
            prime = _random_prime(size, divisor)
            return prime, divisor if fast else prime - 1

        _check_size(bits)
        (p, p_order), (q, q_order) = mapper(factor, [bits // 2, bits - bits // 2])
        return cls((p, q), (p_order, q_order))

    def export_secret(self) -> dict[str, str]:
        """The key as hexadecimal numbers, for a JSON file."""
        numbers = (*self.primes, *self.orders)
        return {name: f"{n:x}" for name, n in zip(("p", "q", "p_order", "q_order"), numbers, strict=True)}

    @classmethod
    def import_secret(cls, fields: dict[str, str]) -> "PrivateKey":
        """The inverse of `export_secret`. A damaged key raises a VeilError that shows none of it."""
        try:
            p, q, p_order, q_order = (int(fields[name], 16) for name in ("p", "q", "p_order", "q_order"))
        except (KeyError, TypeError, ValueError):
            raise VeilError(Reason.WEAK_KEY, "The private key is damaged.", "Use a good copy.") from None
        return cls((p, q), (p_order, q_order))

    @cached_property
    def _factors(self) -> tuple[_Factor, _Factor]:
        p, q = map(mpz, self.primes)
        return _Factor(p, mpz(self.orders[0]), q), _Factor(q, mpz(self.orders[1]), p)

    def encrypt(self, plaintexts: list[int]) -> list[mpz]:
        p, q = self._factors
        halves = [factor.randomiser() for factor in [p, q] * len(plaintexts)]
        randomisers = _combine(halves, p.square, q.square)
        return [self.public.add(*pair) for pair in zip(randomisers, plaintexts, strict=True)]

    def decrypt(self, ciphertexts: list[mpz], mapper: Mapper = serial_map) -> list[int]:
        """Never raises, so that no error depends on a plaintext."""
        p, q = self._factors
        work = [(factor, value) for value in ciphertexts for factor in (p, q)]
        halves = mapper(lambda pair: pair[0].decrypt(pair[1]), work)
        return [int(value) for value in _combine(halves, p.prime, q.prime)]


def _combine(residues: list[mpz], first: mpz, second: mpz) -> list[mpz]:
    """The Chinese remainder of each consecutive pair."""
    inverse = gmpy2.invert(first, second)
    return [
        a + first * ((b - a) * inverse % second) for a, b in zip(residues[::2], residues[1::2], strict=True)
    ]
