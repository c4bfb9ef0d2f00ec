"""Text that was given where a path may stand. It may be a secret or a message instead."""

import os
import re

from veilml_core.errors import InputError

_FILE_NAME = re.compile(
    r"[^\x00-\x1f{}]{1,1000}\.(?:csv|tsv|txt|dat|data|xlsx?|parquet|jsonl?|ndjson|gz|bz2|xz|zip|"
    r"pmml|xml|token|pem|crt)",
    re.IGNORECASE,
)
_WORDS_AND_LINK = re.compile(r"\s.*://")


def is_path(text: str) -> bool:
    """Whether the text names something that exists, or ends as the files that veilml reads do."""
    return os.path.exists(text) or bool(_FILE_NAME.fullmatch(text) and not _WORDS_AND_LINK.search(text))


def message_or_path(text: str) -> str | list[str]:
    """The rows that a string stands for, to a model of one text column: a path as it is, or one message."""
    if text == "-" or os.path.exists(text):
        return text
    if not is_path(text):
        return [text]
    if " " in text:  # "Please open invoice.zip" must not be repeated, and "new rows.csv" not classified
        raise InputError(
            "The text given ends as a file's name does, but there is no such file.",
            "Check the path. If it is a message, put it in a list.",
        )
    return text


def path_in_errors(path: str | os.PathLike[str], otherwise: str = "the file given") -> str:
    """The path, if it is safe to repeat."""
    return os.fspath(path) if not isinstance(path, str) or is_path(path) else otherwise
