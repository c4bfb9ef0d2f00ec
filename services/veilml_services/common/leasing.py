"""What the runners and the model-store must agree on for leases to be sound."""

EPOCH_SECONDS = 0.5  # how long a runner trusts a reading of the epoch
MAX_SPARE_ROWS = 256
MAX_RETURNS = 100  # leases handed back in one call
UNLIMITED = 10**15  # the largest budget, and what an owner has
