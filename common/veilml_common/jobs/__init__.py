"""What clients and both services must read the same way about a job: its terms, its shares and its result."""

from veilml_common.jobs.columns import Column
from veilml_common.jobs.rules import (
    CHUNK_BYTES,
    JOB_ID,
    ROW_IDS_BYTES,
    SEED_BYTES,
    TAG_BYTES,
    UNFINISHED,
    error_of,
    problem_of,
    terms_differ,
    terms_digest,
    uploads_digest,
)
from veilml_common.jobs.terms import Terms

__all__ = [
    "CHUNK_BYTES",
    "JOB_ID",
    "ROW_IDS_BYTES",
    "SEED_BYTES",
    "TAG_BYTES",
    "UNFINISHED",
    "Column",
    "Terms",
    "error_of",
    "problem_of",
    "terms_differ",
    "terms_digest",
    "uploads_digest",
]
