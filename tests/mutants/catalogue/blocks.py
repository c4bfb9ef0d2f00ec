"""Breaks of the blocks that both protocols are built from. Each leaves every answer right."""

from tests.mutants.mutant import Mutant

CORE = "core/veilml_core/"
VIEWS = "tests/core/test_views.py::"
SIGN = VIEWS + "test_a_sign_shows_each_side_only_its_share"
SILENT = "tests/core/test_silent.py::"

MUTANTS = [
    Mutant(
        "a carry shown as its colour",
        CORE + "carry_chain.py",
        "swap = bit_lookup.random_masks(values)",
        "swap = 0 * bit_lookup.random_masks(values)",
        SIGN,
    ),
    Mutant(
        "one key for both colours",
        CORE + "carry_chain.py",
        "random_masks(*next_table.shape)",
        "random_masks(*next_table.shape)[[0, 0]]",
        SIGN,
    ),
    Mutant(
        "a lookup's answer without a share",
        CORE + "bit_lookup.py",
        "random_masks(*message.shape)",
        "0 * random_masks(*message.shape)",
        VIEWS + "test_a_lookup_at_shared_bits_shows_neither_the_bits_nor_the_answer",
    ),
    Mutant(
        "plain pads that leave out a level",
        CORE + "ot/naor_pinkas.py",
        "np.bitwise_xor.reduce(hashes)",
        "np.bitwise_xor.reduce(hashes[:2])",
        SIGN,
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
    *(
        Mutant(
            f"an unrefreshed round of {kind}",
            CORE + "ot/silent/rounds.py",
            "= seed[:TABLE_KEYS]",
            f"= self._table if self._next_group and self.planes == {planes} else seed[:TABLE_KEYS]",
            SILENT + test,
        )
        for kind, planes, test in [
            ("silent OTs", 1, "test_no_key_repeats_and_no_round_echoes_the_last"),
            ("folded keys", 3, "test_folded_positions_are_uniform_and_no_round_echoes_the_last"),
        ]
    ),
    Mutant(
        "one AES key for every silent round",
        CORE + "ot/silent/trees.py",
        "key = os.urandom(BLOCK)",
        "key = bytes(BLOCK)",
        SILENT + "test_the_receivers_view_holds_no_delta_and_no_repeat",
    ),
    Mutant(
        "one root for every silent tree",
        CORE + "ot/silent/trees.py",
        "os.urandom(groups * trees * BLOCK)",
        "os.urandom(BLOCK) * groups * trees",
        SILENT + "test_each_tree_has_a_fresh_root_and_one_noisy_leaf",
    ),
    Mutant(
        "planes folded without their multipliers",
        CORE + "ot/silent/kernels.py",
        "(word << _ONE) ^ ((word >> _TOP_BIT) * _FIELD_POLYNOMIAL)",
        "word",
        SILENT + "test_folded_keys_differ_by_their_positions_multiple_of_delta",
    ),
    Mutant(
        "the same noise in all three planes",
        CORE + "ot/silent/rounds.py",
        "[: LEVELS * TREE_OTS]",
        "[:TREE_OTS].reshape(-1, 1, GROUP_TREES, 2).repeat(LEVELS, axis=1)",
        SILENT + "test_each_plane_of_each_round_has_noise_of_its_own",
    ),
    Mutant(
        "the same table in all three planes",
        CORE + "ot/silent/rounds.py",
        ".reshape(LEVELS, -1, 2))",
        ".reshape(LEVELS, -1, 2)[[0, 0, 0]])",
        SILENT + "test_folded_positions_are_uniform_and_no_round_echoes_the_last",
    ),
    Mutant(
        "one AES key for every lane's silent pads",
        CORE + "ot/silent/ends.py",
        'digest("silent-pads", lane.holders_hash.key)',
        'digest("silent-pads")',
        SILENT + "test_every_lane_hashes_its_pads_under_a_key_of_its_own",
    ),
]
