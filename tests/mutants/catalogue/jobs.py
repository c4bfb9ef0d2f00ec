from tests.mutants.mutant import Mutant

CORE, STORE = "core/veilml_core/clustering/", "services/veilml_services/store/jobs/"
OUTPUTS, RECEIPTS = "tests/core/test_job_outputs.py::", "tests/clustering/test_receipts.py::"
NOISE = "np.column_stack(noise.draw(setting.n_clusters)).astype(np.uint64)"

MUTANTS = [
    Mutant(
        "result served without its seal",
        STORE + "results.py",
        "        if seal:",
        "        if False:",
        RECEIPTS + "test_a_login_at_the_other_server_yields_nothing[0]",
    ),
    Mutant(
        "one seed for both servers",
        "clients/python/veilml/clustering/receipts.py",
        "{server: os.urandom(SEED_BYTES) for server in terms.servers}",
        "dict.fromkeys(terms.servers, os.urandom(SEED_BYTES))",
        RECEIPTS + "test_a_login_at_the_other_server_yields_nothing[0]",
    ),
    Mutant(
        "a share of zero left out of a result",
        "common/veilml_common/jobs/results.py",
        "iterations=summary.iterations,",
        "iterations=summary.iterations or None,",
        "tests/clustering/test_formats.py::test_a_pieces_length_follows_from_the_terms_alone",
    ),
    Mutant(
        "joining again with any seed",
        STORE + "joining.py",
        "not hmac.compare_digest(member.seed, seed)",
        "False",
        RECEIPTS + "test_only_the_receipts_holder_can_join_again",
    ),
    *(
        Mutant(
            f"no noise from the {side} server",
            CORE + "private.py",
            NOISE,
            f"{NOISE} * np.uint64({adds})",
            OUTPUTS + "test_each_server_adds_the_whole_noise",
        )
        for side, adds in [("first", "not party.holds"), ("second", "party.holds")]
    ),
    Mutant(
        "noise for one iteration only",
        CORE + "noise.py",
        " / math.sqrt(part_of_budget)",
        "",
        OUTPUTS + "test_the_accounting_adds_up_to_the_stated_epsilon",
    ),
    Mutant(
        "small leaves opened to the servers",
        CORE + "leaves.py",
        "    return np.concatenate(out)",
        "    return party.public(party.open(np.concatenate(out)))",
        OUTPUTS + "test_servers_open_nothing_new_and_their_traffic_does_not_depend_on_the_rows[leaves]",
    ),
    Mutant(
        "a blank cluster's size shown",
        CORE + "finishing.py",
        "gates.and_(shown, sizes)",
        "sizes",
        OUTPUTS + "test_a_servers_share_of_a_summary_shows_no_size_and_no_blank",
    ),
    Mutant(
        "a thin column described",
        CORE + "describing.py",
        "times_bit(party, shown, (RING, totals))[0]",
        "totals",
        OUTPUTS + "test_totals_are_pooled_exactly_and_a_server_cannot_tell_which_are_blank",
    ),
]
