"""Text that was given where a path may stand. It may be a secret or a message instead."""

import os
import re

_FILE_NAME = re.compile(
    r"[^\x00-\x1f{}]{1,1000}\.(?:csv|tsv|txt|dat|data|xlsx?|parquet|jsonl?|ndjson|gz|bz2|xz|zip|"
    r"pmml|xml|token|pem|crt)",
    re.IGNORECASE,
)


def is_path(text: str) -> bool:
    """Whether the text names something that exists, or ends as the files that veilml reads do."""
    return os.path.exists(text) or bool(_FILE_NAME.fullmatch(text))


def is_bare_text(rows: object) -> bool:
    """Whether this is a string that can only be meant as one message."""
    return isinstance(rows, str) and rows != "-" and not is_path(rows)


def path_in_errors(path: str | os.PathLike[str], otherwise: str = "the file given") -> str:
    """The path, if it is safe to repeat."""
    return os.fspath(path) if not isinstance(path, str) or is_path(path) else otherwise
