from tests.mutants.mutant import Mutant

MUTANTS = [
    Mutant(
        "share in the unused bits",
        "core/veilml_core/shares.py",
        "(1 << (1 << depth)) - 1",
        "2**64 - 1",
        "tests/core/test_views.py::test_unused_bits_of_a_sign_lookup_hold_no_share",
    ),
]
