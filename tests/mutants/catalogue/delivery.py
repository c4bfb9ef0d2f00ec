from tests.mutants.mutant import Mutant

SCHEMA_TESTS = "tests/privacy/test_sealed_schema.py::"

MUTANTS = [
    Mutant(
        "a schema sealed under the public key",
        "core/veilml_core/sealed_schema.py",
        '*(b"%x" % prime for prime in token_key.primes)',
        "token_key.public.to_bytes()",
        "tests/vectors/test_vectors.py::test_the_user_follows_the_vectors",
    ),
    Mutant(
        "a schema without padding",
        "core/veilml_core/sealed_schema.py",
        "schema.ljust(sealed_size(len(schema)) - SEAL_OVERHEAD)",
        "schema",
        SCHEMA_TESTS + "test_sealing_hides_a_schemas_length_and_whether_two_are_equal",
    ),
    Mutant(
        "a schema shown to a revoked user",
        "services/veilml_services/store/catalogue.py",
        "entry.grant_id and not entry.revoked",
        "entry.grant_id",
        SCHEMA_TESTS + "test_a_stranger_gets_names_alone",
    ),
]
