"""Breaks of the blocks that both protocols are built from. Each leaves every answer right."""

from tests.mutants.mutant import Mutant

CORE = "core/veilml_core/"
VIEWS = "tests/core/test_views.py::"
SIGN = VIEWS + "test_a_sign_shows_each_side_only_its_share"
SILENT = "tests/core/test_silent.py::"

MUTANTS = [
    Mutant("share in the unused bits", CORE + "bit_lookup.py", "(1 << entries) - 1", "2**64 - 1", SIGN),
    Mutant(
        "a carry share of 0", CORE + "bit_lookup.py", "random_bits(count)", "0 * random_bits(count)", SIGN
    ),
    Mutant(
        "a constant hash key for lanes",
        CORE + "party.py",
        "hash_key = os.urandom(BLOCK)",
        "hash_key = bytes(BLOCK)",
        VIEWS + "test_every_lane_and_side_has_a_hash_key_of_its_own",
    ),
    Mutant(
        "one nonce for every extension",
        CORE + "ot/softspoken.py",
        "os.urandom(BLOCK)",
        "bytes(BLOCK)",
        VIEWS + "test_each_extension_in_a_lane_has_fresh_choices",
    ),
    Mutant(
        "a delta of one bit",
        CORE + "ot/delta.py",
        "cls(os.urandom(BLOCK))",
        "cls(bytes(BLOCK))",
        VIEWS + "test_an_evaluator_learns_no_wire_of_the_circuit",
    ),
    Mutant(
        "a sender that works on after a failed check",
        CORE + "ot/softspoken.py",
        "self._spent |= not",
        "self._spent = not",
        "tests/core/test_ot.py::test_any_changed_bit_fails_the_check_and_spends_the_sender",
    ),
    Mutant(
        "an unrefreshed silent round",
        CORE + "ot/silent.py",
        "self._begin_round(channel, seed.reshape(-1, 2))",
        "self._begin_round(channel, np.concatenate([self._table, seed.reshape(-1, 2)[TABLE_KEYS:]]))",
        SILENT + "test_no_key_repeats_and_no_round_echoes_the_last",
    ),
    Mutant(
        "one AES key for every silent round",
        CORE + "ot/silent.py",
        "key = os.urandom(BLOCK)",
        "key = bytes(BLOCK)",
        SILENT + "test_the_receivers_view_holds_no_delta_and_no_repeat",
    ),
    Mutant(
        "one root for every silent tree",
        CORE + "ot/silent.py",
        "os.urandom(len(leaves) * GROUP_TREES * BLOCK)",
        "os.urandom(BLOCK) * len(leaves) * GROUP_TREES",
        SILENT + "test_each_tree_has_a_fresh_root_and_one_noisy_leaf",
    ),
]
