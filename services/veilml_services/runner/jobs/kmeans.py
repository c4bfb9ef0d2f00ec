"""k-means as a kind of job, which also makes a hierarchy's leaves."""

from collections.abc import Iterator

import numpy as np

from veilml_common.jobs.results import summary_piece
from veilml_core.clustering.lloyd import Lloyd
from veilml_core.clustering.state import START, Checkpoint
from veilml_core.clustering.variants import lloyd_for
from veilml_protos.clustering_pb2 import JOB_PHASE_ITERATING, JOB_PHASE_LABELLING, JOB_PHASE_SEEDING
from veilml_services.runner.jobs.job import Stage, Workspace
from veilml_services.runner.jobs.kmeans_checkpoints import decode_checkpoint, encode_checkpoint
from veilml_services.runner.jobs.row_ids import check_row_ids


class KMeansJob:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._setting = workspace.terms.setting(workspace.table.rows)
        self._state: Checkpoint | None = None
        self._lloyd: Lloyd | None = None

    def validate(self) -> None:
        check_row_ids(self._workspace.peers, self._workspace.lease.row_ids)

    def steps(self, saved: bytes | None) -> Iterator[bytes]:
        self._state = START if saved is None else decode_checkpoint(saved, self._setting)
        self._lloyd = self._open()
        for state in self._lloyd.steps(self._state):
            self._state = state
            yield encode_checkpoint(state, self._setting)

    def progress(self) -> Stage | None:
        if (state := self._state) is None:
            return None
        if state.finished_runs == self._setting.n_init:
            return Stage(JOB_PHASE_LABELLING, state.finished_runs, state.last_iterations)
        if state.run is None:
            return Stage(JOB_PHASE_SEEDING, state.finished_runs + 1, 0)
        return Stage(JOB_PHASE_ITERATING, state.finished_runs + 1, state.run.iteration)

    def finish(self) -> None:
        assert self._state and self._lloyd
        self._workspace.table.save_summary(summary_piece(self._lloyd.finish(self._state)))

    def _open(self) -> Lloyd:
        workspace, setting = self._workspace, self._setting
        start = np.frombuffer(workspace.lease.start, "<u8").reshape(setting.n_clusters, -1)
        shards = workspace.open_shards(setting, workspace.table)
        return lloyd_for(setting)(workspace.peers, setting, shards, start if start.size else None)
