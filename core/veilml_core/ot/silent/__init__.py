"""OTs with almost no traffic: Ferret (ePrint 2020/924) with half-trees (ePrint 2022/1431).

A round spends 74,752 OTs and makes 524,288. Nine OTs grow a tree whose 512 leaves the two sides share, but
for one that differs by delta. To each leaf both add ten keys out of a table of 65,536 further OTs, which a
public code picks. The receiver's choices are then the code times the table's choices plus one bit of noise
in each tree, which looks random under the learning-parity-with-noise assumption.

After the checked extension that seeds the first round, only the sender sends, so a receiver has no message to
cheat in. An end serves one lane at a time, and lives in one stream or job. Importing the rest of this package
loads Numba, which takes most of a second.
"""

from dataclasses import replace

from veilml_core.cost import Cost
from veilml_core.ot.interface import OtCost, OtKeys
from veilml_core.ot.one_of_eight import LEVELS
from veilml_core.ot.softspoken import SOFTSPOKEN
from veilml_core.symmetric import BLOCK

TREES, DEPTH, TABLE_KEYS, TAPS = 1024, 9, 1 << 16, 10
TREE_OTS = TREES * DEPTH
SEED_OTS = TABLE_KEYS + TREE_OTS  # that a round spends

_EACH = Cost(20e-9, TREE_OTS * BLOCK / 442_368)
SILENT = OtCost(
    start=SOFTSPOKEN.of(SEED_OTS) + _EACH * (LEVELS * SEED_OTS),
    each=_EACH,
    one_of_eight=Cost(36e-9, LEVELS * _EACH.bytes),
)


def silent_keys(keys: OtKeys, sending: bool = True, receiving: bool = True) -> OtKeys:
    """The keys with silent ends in those directions, each seeded from the given end when it is first used."""
    from veilml_core.ot.silent.ends import SilentReceiver, SilentSender

    if sending and keys.sender:
        keys = replace(keys, sender=SilentSender(keys.sender))
    if receiving and keys.receiver:
        keys = replace(keys, receiver=SilentReceiver(keys.receiver))
    return keys
