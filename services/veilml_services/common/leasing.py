"""What the runners and the model-store must agree on for leases to be sound."""

from veilml_core.errors import Reason, VeilError

EPOCH_SECONDS = 0.5  # how long a runner trusts a reading of the epoch
MAX_SPARE_ROWS = 256
REPORT_SECONDS = 0.5  # between a runner's reports of its spare rows
MAX_REPORTED = 1000  # leases in one report
MAX_RETURNS = 100  # leases handed back in one call
UNLIMITED = 10**15  # the largest budget, and what an owner has
LONGEST_TICKET_SECONDS = 900  # the store must remember a payment for as long as its ticket is good


def budget_spent(left: int, wanted: int) -> VeilError:
    problem = f"Your budget has {left:,} rows left, and this takes {wanted:,}."
    return VeilError(Reason.BUDGET_SPENT, problem if left else "Your budget of rows is spent.")
