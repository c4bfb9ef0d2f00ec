"""Natural logarithms of probabilities, where a log of 0 is -inf.

Scoring takes a `part` of each log: its finite part, or the count of its zero factors.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from veilml.schema.document import Document, Floats

Part = Callable[[Floats], Floats]
_WEIGHT_KEYS = {"priors": "intercepts", "probabilities": "weights", "if_missing": "weights_if_missing"}


def finite_part(logs: Floats) -> Floats:
    return np.where(logs == -np.inf, 0.0, logs)


def zero_factors(logs: Floats) -> Floats:
    return (logs == -np.inf).astype(np.float64)


def log(probabilities: Any) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(probabilities, dtype=np.float64))


def optional_logs(document: Document, key: str, *shape: int) -> Floats | None:
    """Probabilities under `key`, their logs under "log_" and the key, or a linear model's weights."""
    spellings = [name for name in (key, f"log_{key}", _WEIGHT_KEYS.get(key, "")) if name and name in document]
    if len(spellings) > 1:
        raise document.error(spellings[0], f'and "{spellings[1]}" are both given')
    if not spellings:
        return None
    if spellings != [key]:
        return document.array(spellings[0], *shape, null=-np.inf)
    probabilities = document.array(key, *shape)
    if (probabilities < 0).any():
        raise document.error(key, "must not be negative")
    return log(probabilities)


def read_logs(document: Document, key: str, *shape: int) -> Floats:
    if (logs := optional_logs(document, key, *shape)) is None:
        raise document.error(key, "is absent")
    return logs


def logs_to_json(logs: Floats | None) -> Any:
    return None if logs is None else np.where(logs == -np.inf, np.array(None), logs).tolist()
