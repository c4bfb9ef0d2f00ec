"""What an owner's earlier jobs have spent of its rows' privacy, as far as its receipts tell."""

from collections.abc import Collection, Sequence

from veilml.clustering.digests import JoinedRows
from veilml.clustering.receipts import Receipt
from veilml.clustering.wording import guarantee
from veilml_common.jobs import Terms
from veilml_common.jobs.parameters import LloydParameters


def privacy_statement(
    terms: Terms, joined: JoinedRows, receipts: Sequence[Receipt], void: Collection[str]
) -> str:
    """For a differentially private job. `void` has the ids of jobs that ended without a result.

    Rows count as the same if any column holds the same values, in any order. Budgets add up.
    """
    earlier = [
        receipt for receipt in receipts if receipt.terms.id != terms.id and receipt.terms.id not in void
    ]
    same = [receipt.terms for receipt in earlier if _same_rows(receipt, joined)]
    others = [receipt.terms for receipt in earlier if not _same_rows(receipt, joined)]
    sentences = [f"This job is {guarantee(*_budget([terms]))}"]
    if same:
        total = "epsilon {:g} and delta {:g}".format(*_budget([*same, terms]))
        sentences.append(
            f"On the same rows, {_spent(same)}. With this job, the private ones come to {total}."
        )
    else:
        sentences.append("Your receipts show no earlier job on the same rows.")
    if others:
        sentences.append(f"On other tables, which may share some rows with this one, {_spent(others)}.")
    return " ".join(sentences)


def _same_rows(receipt: Receipt, joined: JoinedRows) -> bool:
    known = {value for earlier in receipt.joins.values() for value in earlier.fingerprints}
    return not known.isdisjoint(joined.fingerprints)


def _budget(jobs: Sequence[Terms]) -> tuple[float, float]:
    methods = [terms.parameters for terms in jobs if isinstance(terms.parameters, LloydParameters)]
    return sum(method.epsilon or 0 for method in methods), sum(method.delta or 0 for method in methods)


def _spent(jobs: Sequence[Terms]) -> str:
    exact = sum(terms.epsilon is None for terms in jobs)
    parts = []
    if private := len(jobs) - exact:
        parts.append("{} spent epsilon {:g} and delta {:g}".format(_jobs(private), *_budget(jobs)))
    if exact:
        parts.append(f"{_jobs(exact)} had no noise, so that no epsilon bounds what was shown")
    return ", and ".join(parts)


def _jobs(count: int) -> str:
    return f"{count} earlier job{'s' * (count != 1)}"
