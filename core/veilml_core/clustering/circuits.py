"""Clustering's own circuits. Each takes its inputs as one flat vector from either side."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from veilml_core.clustering.setting import Setting
from veilml_core.garbling.arithmetic import add, all_set, divide, less, select, subtract, widen
from veilml_core.garbling.gates import Gates, Wires
from veilml_core.party import Party
from veilml_core.ring import Bits

Pair = tuple[Wires, Wires]  # the two sides' shares of one input


def compute(party: Party, circuit: Callable[..., Sequence[Wires]], *inputs: Bits) -> list[Bits]:
    """XOR shares of each output of circuit(gates, *pairs)."""
    shapes: list[tuple[int, ...]] = []

    def flat_circuit(gates: Gates, left: Wires, right: Wires) -> Wires:
        sides = [
            _cut(side, [(*bits.shape, -1) for bits in inputs], [b.size for b in inputs])
            for side in (left, right)
        ]
        outputs = circuit(gates, *zip(*sides, strict=True))
        shapes.extend(output.shape[:-1] for output in outputs)
        return np.concatenate([output.reshape(-1, left.shape[-1]) for output in outputs])

    shares = party.compute(flat_circuit, np.concatenate(inputs, axis=None))
    return _cut(shares, shapes, [int(np.prod(shape)) for shape in shapes])


def _cut(flat: Wires, shapes: Sequence[tuple[int, ...]], sizes: list[int]) -> list[Wires]:
    return [
        part.reshape(shape)
        for part, shape in zip(np.split(flat, list(accumulate(sizes))), shapes, strict=False)
    ]


def _below(gates: Gates, number: Wires, bound: int) -> Wires:
    """Whether each number is under a public bound."""
    number = widen(number, max(len(number), bound.bit_length()))
    bits = np.array([bound >> place & 1 for place in range(len(number))], np.uint8)
    return less(gates, number, gates.known(np.broadcast_to(bits, number.shape[-2::-1]).T))


def added(gates: Gates, number: Pair) -> list[Wires]:
    """Additive shares in, bits out."""
    return [add(gates, *number)[:-1]]


def move(setting: Setting, gates: Gates, tallies: Pair, centroids: Pair) -> list[Wires]:
    """The new centroids, which clusters are under the minimum size, and whether all has settled.

    Tallies are [bit, cluster, column + 1]: twice each sum plus the count, then the count. Halving that
    and dividing rounds to nearest. An empty cluster keeps its centroid.
    """
    (totals,), old = added(gates, tallies), centroids[0] ^ centroids[1]
    counts = totals[: setting.count_width, :, -1:]
    means = divide(gates, totals[1:, :, :-1], counts.repeat(setting.columns, axis=2))
    new = select(gates, all_set(gates, gates.not_(counts)), means, old)
    if setting.tolerance:
        gaps, negative = subtract(gates, np.stack([new, old], axis=1), np.stack([old, new], axis=1))
        moved = gates.and_(gates.not_(negative), gates.not_(_below(gates, gaps, setting.tolerance + 1)))
    else:
        moved = new ^ old
    settled = all_set(gates, gates.not_(moved).reshape(-1, 1, moved.shape[-1]))
    return [new, _below(gates, counts[:, :, 0], setting.min_size), settled]


def blank_small(
    setting: Setting, gates: Gates, counts: Pair, centroids: Pair, was_small: Pair
) -> list[Wires]:
    """The centroids with zeros for blank clusters, and which those are.

    A cluster is blank if it is small now, or was when its centroid was computed.
    """
    is_small = _below(gates, added(gates, counts)[0], setting.min_size)
    shown = gates.and_(gates.not_(is_small), gates.not_(was_small[0] ^ was_small[1]))
    return [gates.and_(shown[:, None], centroids[0] ^ centroids[1]), gates.not_(shown)]


def random_fractions(gates: Gates, total: Pair, randomness: Pair) -> list[Wires]:
    """[bit, trial]: a total [bit] times jointly random fractions [place, trial], rounded down."""
    (whole,), fractions = added(gates, total), randomness[0] ^ randomness[1]
    halvings = np.stack([widen(whole[place + 1 :], len(whole)) for place in range(len(fractions))], axis=1)
    terms = gates.and_(fractions, halvings[:, :, None].repeat(fractions.shape[1], axis=2))
    while (half := terms.shape[1] // 2) > 0:
        sums = add(gates, terms[:, :half], terms[:, half : 2 * half])[:-1]
        terms = np.concatenate([sums, terms[:, 2 * half :]], axis=1)
    return [terms[:, 0]]
