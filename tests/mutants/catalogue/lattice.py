"""Breaks of the lattice products. Each leaves every answer right."""

from tests.mutants.mutant import Mutant

DENSE = "core/veilml_core/classification/dense.py"
SPARSE = "core/veilml_core/classification/sparse.py"
RLWE = "core/veilml_core/lattice/rlwe.py"
PRODUCTS = "tests/core/test_lattice_products.py::"

MUTANTS = [
    Mutant(
        "a reused a and s",
        DENSE,
        "Secret.ternary(parameters, Stream.random())",
        "Secret.ternary(parameters, Stream(bytes(32)))",
        PRODUCTS + "test_no_pair_of_an_a_and_an_s_encrypts_twice",
    ),
    Mutant(
        "a ciphertext without noise",
        RLWE,
        "+= sampling.noise(",
        "+= 0 * sampling.noise(",
        "tests/core/test_lattice.py::test_a_ciphertext_is_the_scaled_value_under_a_mask_and_noise",
    ),
    Mutant(
        "a reused dense u",
        RLWE,
        "fft.forward(sampling.uniform_digits(stream,",
        "fft.forward(sampling.uniform_digits(Stream(bytes(32)),",
        PRODUCTS + "test_each_dense_digest_has_a_u_of_its_own",
    ),
    Mutant(
        "a narrow u",
        DENSE,
        "4 * levels(shape.classes) + 8",
        "8",
        PRODUCTS + "test_a_cheater_who_steers_u_into_its_scores_finds_it_wide",
    ),
    Mutant(
        "a reused sparse u",
        SPARSE,
        "sampling.noise(noise, (len(multipliers), DEGREE))",
        "sampling.noise(noise, (1, DEGREE))",
        PRODUCTS + "test_each_sparse_digest_has_a_u_and_noise_of_its_own",
    ),
    Mutant(
        "a ternary sparse secret",
        SPARSE,
        "Secret.as_wide_as_noise(",
        "Secret.ternary(",
        PRODUCTS + "test_a_sparse_secret_is_as_wide_as_the_noise",
    ),
    Mutant(
        "a sparse key past its count",
        SPARSE,
        "self.rows_left -= rows",
        "pass",
        PRODUCTS + "test_a_key_answers_a_quarter_of_the_degree_in_bits",
    ),
]
