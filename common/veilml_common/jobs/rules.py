"""Sizes, digests and problems, as they pass between an owner and the two servers."""

import hashlib
import re
from collections.abc import Iterable

from veilml_core.errors import InputError, Reason, VeilError
from veilml_core.symmetric import digest
from veilml_protos import clustering_pb2 as pb

CHUNK_BYTES = 1 << 20  # stored shares are cut by it, so changing it takes a migration
TAG_BYTES = 16
SEED_BYTES = 32
ROW_IDS_BYTES = 32
JOB_ID = re.compile(r"[0-9a-f]{16}")
UNFINISHED = (pb.JOB_STATE_OPEN, pb.JOB_STATE_QUEUED, pb.JOB_STATE_RUNNING, pb.JOB_STATE_WAITING_FOR_PEER)
_MAX_PROBLEM = 400


def terms_digest(terms: bytes) -> bytes:
    return hashlib.sha256(terms).digest()


def uploads_digest(uploads: Iterable[pb.JobUpload]) -> bytes:
    """Equal at two servers only if they hold the two shares of each owner's one splitting."""
    parts = (part for upload in uploads for part in (upload.owner.encode(), b"%d" % upload.rows, upload.tag))
    return digest("job uploads", *parts)


def terms_differ() -> VeilError:
    return VeilError(Reason.TERMS_DIFFER, "The two servers hold different terms for this job.")


def problem_of(error: VeilError) -> pb.JobProblem:
    message, hint = error.message[:_MAX_PROBLEM], error.hint[:_MAX_PROBLEM]
    return pb.JobProblem(reason=error.reason.name, message=message, hint=hint)


def error_of(problem: pb.JobProblem) -> VeilError:
    reason = Reason.__members__.get(problem.reason, Reason.INTERNAL)
    if reason is Reason.BAD_INPUT:
        return InputError(problem.message, problem.hint)
    return VeilError(reason, problem.message, problem.hint)
