"""Describing the pooled columns, as a kind of job. It is over in one step, so it keeps no checkpoint."""

from collections.abc import Iterator

from veilml_common.jobs.parameters import DescribeParameters
from veilml_common.jobs.results import totals_piece
from veilml_core.clustering import describing
from veilml_services.runner.jobs.job import Stage, Workspace


class DescribeJob:
    def __init__(self, workspace: Workspace, parameters: DescribeParameters) -> None:
        self._workspace, self._parameters = workspace, parameters

    def validate(self) -> None:
        """Totals do not depend on the order of the rows, so their ids are not compared."""

    def steps(self, saved: bytes | None) -> Iterator[bytes]:
        return iter(())

    def progress(self) -> Stage | None:
        return None

    def finish(self) -> None:
        table, owners = self._workspace.table, len(self._workspace.terms.owners)
        totals = self._workspace.peers.run(
            describing.pool, table.read(slice(0, owners)), self._parameters.min_count
        )
        table.save_summary(totals_piece(totals))
