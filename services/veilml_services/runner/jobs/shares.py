"""The owners' shares, put together for the protocol."""

from collections.abc import Iterable

import numpy as np

from veilml_common.jobs import ROW_IDS_BYTES, Terms
from veilml_core.clustering.peers import Peers
from veilml_core.errors import Reason, VeilError
from veilml_core.garbling.arithmetic import all_set
from veilml_core.garbling.gates import Gates, Wires
from veilml_core.products import Words


def pooled(terms: Terms, counts: dict[str, int], chunks: Iterable[bytes]) -> Words:
    """[column + 1, row] from each owner's share in turn, which no chunk straddles."""
    rows = np.zeros((len(terms.columns) + 1, terms.pooled_rows(counts)), np.uint64)
    source, first = iter(chunks), 0
    for owner, count in counts.items():
        lines = [*terms.positions(owner), -1]
        data = bytearray()
        for line in lines:
            while len(data) < 8 * count:
                if not (chunk := next(source, b"")):
                    raise VeilError(Reason.JOB_STATE, "The job's shares were deleted while being read.")
                data += chunk
            # Owners of different columns each give a part of the rows' squared lengths, in the last line.
            rows[line, first : first + count] += np.frombuffer(data, "<u8", count)
            del data[: 8 * count]
        first += 0 if terms.by_columns else count
    return rows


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
