"""The two ends of silent OT, and the 1-out-of-8 OTs that they make from folded keys."""

from functools import partial

import numpy as np

from veilml_core.channel import Channel
from veilml_core.ot.interface import Lane, OtReceiver, OtSender
from veilml_core.ot.lookup import index_bits
from veilml_core.ot.one_of_eight import ENTRIES, LEVELS, Octets, OneOfEight
from veilml_core.ot.pools import ChooserPool, HolderPool, Pool
from veilml_core.ot.silent import SEED_OTS, kernels
from veilml_core.ot.silent.chain import Chain, ChainedPermutation
from veilml_core.ot.silent.rounds import CorrelatedRounds, FoldedRounds, fold_keys
from veilml_core.ot.silent.trees import ReceiversTrees, SendersTrees
from veilml_core.symmetric import BLOCK, Blocks, digest

_ALL_BUT_CHOICE = ~np.uint64(1)


class _End:
    """`offsets` are what to XOR a folded key with, to get each key that this side knows."""

    is_silent = True

    def __init__(self, correlated: CorrelatedRounds, offsets: Blocks) -> None:
        self._correlated, self._folded, self._offsets = correlated, FoldedRounds(correlated), offsets

    def start(self, channel: Channel) -> None:
        self._correlated.first_seed(channel)

    def one_of_eight(self, lane: Lane) -> OneOfEight:
        return _FromFoldedKeys(lane, self._folded, self._offsets)


class SilentSender(_End):
    def __init__(self, seeder: OtSender) -> None:
        def seed(channel: Channel) -> Blocks:
            (keys,) = seeder.extend(channel, SEED_OTS).take(SEED_OTS)
            keys[:, 0] &= _ALL_BUT_CHOICE
            return keys

        self.delta = seeder.delta
        offsets = fold_keys(self.delta.times(index_bits(np.arange(ENTRIES, dtype=np.uint8), LEVELS)))
        super().__init__(CorrelatedRounds(partial(SendersTrees, delta=self.delta), seed), offsets)

    def extend(self, channel: Channel, count: int) -> HolderPool:
        return HolderPool(self._correlated.keys(channel, count), self.delta)


class SilentReceiver(_End):
    def __init__(self, seeder: OtReceiver) -> None:
        def seed(channel: Channel) -> Blocks:
            keys, choices = seeder.extend(channel, SEED_OTS).take(SEED_OTS)
            keys[:, 0] = keys[:, 0] & _ALL_BUT_CHOICE | choices
            return keys

        super().__init__(CorrelatedRounds(ReceiversTrees, seed), np.zeros((1, 2), np.uint64))

    def extend(self, channel: Channel, count: int) -> ChooserPool:
        keys = self._correlated.keys(channel, count)
        return ChooserPool(keys, keys.view(np.uint8)[:, 0] & 1)


class _FromFoldedKeys:
    """A receiver can steer or repeat its seed, but every key holds leaves whose roots the sender drew later.

    So the keys are random whatever it does, and for random keys the hash pi(x) xor x is enough (Guo, Katz,
    Wang and Yu, ePrint 2019/074).
    """

    def __init__(self, lane: Lane, rounds: FoldedRounds, offsets: Blocks) -> None:
        self._lane, self._rounds, self._offsets = lane, rounds, offsets
        self._permutation = ChainedPermutation(digest("silent-pads", lane.holders_hash.key)[:BLOCK])
        self._pool, self._expected = Pool(np.empty((0, 2), np.uint64)), 0

    def expect(self, count: int) -> None:
        self._expected = max(self._expected, count)

    def prepare(self, count: int) -> None:
        if (lacking := count - self._pool.size) > 0:
            self._pool.add(Pool(self._rounds.keys(self._lane, lacking)))

    def work_ahead(self, count: int) -> None:
        self.prepare(min(count, self._expected))

    def take(self, count: int, pads: int) -> tuple[Octets, Octets]:
        (keys,) = self._pool.take(count)
        self._expected -= count
        known_keys, out = Chain(len(self._offsets), 2 + keys.size), np.empty((pads, count), np.uint8)
        kernels.offset_keys(keys.reshape(-1), self._offsets, known_keys.words)
        kernels.hash_to_pads(*self._permutation(known_keys), out)
        return out, keys.view(np.uint8)[:, 0] & np.uint8(ENTRIES - 1)
