from tests.mutants.mutant import Mutant

FOLDER = "core/veilml_core/clustering"
LATTICE = f"{FOLDER}/lattice_products.py"
FRESH_SECRETS = "tests/core/test_row_products.py::test_every_polynomial_on_the_wire_has_fresh_wide_secrets"
VIEWS = "tests/core/test_clustering_views.py"

MUTANTS = [
    Mutant(
        "one s for all batches of rows",
        LATTICE,
        "[Secret.ternary(parameters, Stream.random()) for _ in batches]",
        "[Secret.ternary(parameters, Stream.random())] * len(batches)",
        FRESH_SECRETS,
    ),
    Mutant(
        "one a for all batches of a column",
        LATTICE,
        "secrets.encrypt(spectra[number : number + 1], values)",
        "secrets.encrypt(spectra[:1], values)",
        "tests/core/test_row_products.py::test_ciphertexts_of_equal_values_are_unrelated",
    ),
    Mutant("a narrow u for k-means", LATTICE, "BLINDING_BITS = 4", "BLINDING_BITS = 2", FRESH_SECRETS),
    Mutant(
        "the same u in every pass",
        LATTICE,
        "uniform_digits(Stream.random(),",
        "uniform_digits(Stream(bytes(32)),",
        FRESH_SECRETS,
    ),
    Mutant("a digest of flags without noise", LATTICE, "digests[0] += noise", "pass", FRESH_SECRETS),
    Mutant(
        "a draw that the other server knows",
        f"{FOLDER}/drawing.py",
        "random_bits(FRACTION_BITS, count)",
        "party.public(random_bits(FRACTION_BITS, count))",
        f"{VIEWS}::test_each_side_adds_fresh_bits_to_a_draw",
    ),
    Mutant(
        "seeding keeps the worst trial",
        f"{FOLDER}/seeding.py",
        "wide.subtract(totals[:1], totals[1:])",
        "wide.subtract(totals[1:], totals[:1])",
        "tests/core/test_seeding.py::test_seeds_come_in_the_proportions_of_greedy_k_means_plus_plus",
    ),
    Mutant(
        "a correction without its pad",
        "core/veilml_core/products.py",
        "copy=False) - plain))",
        "copy=False)))",
        f"{VIEWS}::test_a_product_by_ot_hides_the_column_under_the_missing_leaf",
    ),
    Mutant(
        "small clusters opened in each iteration",
        f"{FOLDER}/updating.py",
        "centroids, small)",
        "centroids, party.public(party.open(small)))",
        f"{VIEWS}::test_a_whole_job_shows_a_server_only_noise_and_one_bit_an_iteration[0-ot]",
    ),
]
