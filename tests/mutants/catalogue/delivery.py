from tests.mutants.mutant import Mutant

SCHEMA_TESTS = "tests/privacy/test_sealed_schema.py::"
PAYMENT_TESTS = "tests/privacy/test_payments.py::"
SHARE_TESTS = "tests/privacy/test_shares.py::"
FAULT_TESTS = "tests/faults/test_paid_labels.py::"
TICKETS = "services/veilml_services/runner/tickets.py"

MUTANTS = [
    Mutant(
        "a mask bound to the owner's name alone",
        "core/veilml_core/sealed_model.py",
        "if context.owner_id else",
        "if False else",
        "tests/core/test_sealed_model.py::test_a_sealed_seed_is_useless_in_another_model",
    ),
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
    Mutant(
        "a repeat with other flips is free",
        "services/veilml_services/runner/classification.py",
        "ticket, sealed, flips)",
        "ticket, sealed)",
        PAYMENT_TESTS + "test_a_decide_with_other_flips_is_charged_again",
    ),
    Mutant(
        "a refused payment counts as made",
        TICKETS,
        "if self._store.holds(payment_id):",
        "if not self._store.mark(payment_id, 60):",
        PAYMENT_TESTS + "test_a_decide_with_other_flips_is_charged_again",
    ),
    Mutant(
        "labels collected without paying",
        "services/veilml_services/runner/classification.py",
        "self._tickets.pay(caller.principal, ticket, request.ticket)",
        "pass",
        PAYMENT_TESTS + "test_paid_labels_outlast_the_budget_and_the_grant_but_unpaid_ones_do_not",
    ),
    Mutant(
        "a lost answer is charged again",
        "services/veilml_services/store/internal.py",
        "if not payments.record(connection, request.payment_id):",
        "if False:",
        FAULT_TESTS + "test_an_answer_lost_on_a_cut_connection_is_fetched_again_for_free",
    ),
    Mutant(
        "Ctrl-C drops the slice in flight",
        "clients/python/veilml/delivery.py",
        "yield self._delivered(unpaid(PAYMENT_GRACE_SECONDS))",
        "pass",
        FAULT_TESTS + "test_ctrl_c_during_a_payment_still_delivers_its_labels",
    ),
    Mutant(
        "one mask for all users",
        "core/veilml_core/sealed_model.py",
        'digest("user-mask", account_id.encode())',
        'digest("user-mask")',
        SHARE_TESTS + "test_a_share_belongs_to_one_account_and_one_version",
    ),
    Mutant(
        "a mask that is not bound to its model",
        "core/veilml_core/sealed_model.py",
        "holder_key.size), info)",
        'holder_key.size), b"")',
        SHARE_TESTS + "test_a_stolen_seed_published_again_gives_the_user_another_mask",
    ),
    Mutant(
        "a share's id shows its seed",
        "core/veilml_core/sealed_model.py",
        'derive_key(seed, digest("share-id"))[:SHARE_ID_BYTES]',
        "seed[:SHARE_ID_BYTES]",
        SHARE_TESTS + "test_a_stolen_seed_published_again_gives_the_user_another_mask",
    ),
]
