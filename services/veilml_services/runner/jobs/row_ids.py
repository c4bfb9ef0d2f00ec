"""Where owners hold different columns: the check that they have lined up the same rows."""

import numpy as np

from veilml_common.jobs import ROW_IDS_BYTES
from veilml_core.clustering.peers import Peers
from veilml_core.errors import Reason, VeilError
from veilml_core.garbling.arithmetic import all_set
from veilml_core.garbling.gates import Gates, Wires


def check_row_ids(peers: Peers, shares: bytes) -> None:
    """Open one bit: whether all owners' digests are equal. They are XOR-shared, so no id can be guessed."""
    digests = np.frombuffer(shares, np.uint8).reshape(-1, ROW_IDS_BYTES)
    if len(digests) < 2:
        return

    def equal(gates: Gates, left: Wires, right: Wires) -> Wires:
        return all_set(gates, gates.not_(left ^ right)[:, None])

    differences = np.unpackbits(digests[1:] ^ digests[0], axis=None)
    if not peers.run(lambda party: party.open(party.compute(equal, differences)))[0]:
        hint = "Align the owners' rows by id, in one order, and propose the job again."
        raise VeilError(Reason.ROWS_DIFFER, "The owners' row ids differ, or are in another order.", hint)
