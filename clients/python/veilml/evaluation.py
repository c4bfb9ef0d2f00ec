"""Cross-validation in the clear and through the services, side by side."""

import secrets
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from veilml.token import Token
from veilml.training import TrainingData, read_training_data
from veilml_core.errors import InputError, VeilError

if TYPE_CHECKING:
    from veilml.client import Client

Indexes = NDArray[np.intp]


@dataclass(frozen=True)
class Evaluation:
    """An accuracy is the mean over the folds, as scikit-learn's `cross_val_score` gives it."""

    rows: int
    folds: int
    plain_accuracy: float
    encrypted_accuracy: float
    disagreements: int  # rows whose encrypted label is not the float model's
    integer_disagreements: int  # and not the integer model's
    classes: list[Any]
    confusion: list[list[int]]  # rows by [true class][encrypted label]
    precision: list[float | None]  # of each class's encrypted labels, the share that is right; None for none
    recall: list[float | None]  # of each class's rows, the share that got its label
    encrypted_seconds: float  # sessions and classification, without publishing
    encrypted_bytes: int


def evaluate(
    source: Any,
    label: str | None = None,
    *,
    folds: int = 10,
    client: "Client | None" = None,
    progress: Callable[[int, int], None] | None = None,
    **training: Any,
) -> Evaluation:
    """Train, publish and classify each of `folds` stratified folds. `training` is as for `train`.

    It uses `client`'s account, where it leaves no model behind, or else a temporary local stack.
    """
    if isinstance(source, TrainingData):
        data = source
    elif label is None:
        raise InputError("There is no label to predict.", "Name its column with label=.")
    else:
        data = read_training_data(source, label, **training)
    classes = _ordered(set(data.labels.tolist()))
    places = {name: place for place, name in enumerate(classes)}

    def indexes(labels: NDArray[Any]) -> Indexes:
        return np.fromiter(map(places.__getitem__, labels.tolist()), np.intp, len(labels))

    truth = indexes(data.labels)
    splits, report = _splits(truth, folds), progress or (lambda done, total: None)
    plain, integer, encrypted = np.empty((3, len(truth)), np.intp)
    seconds, traffic = 0.0, 0
    with _scratch_model(client) as (owner, token):
        for fold, (training_rows, held_out) in enumerate(splits):
            report(fold, folds)
            model, rows = data.fit(training_rows), data.rows(held_out)
            plain[held_out] = indexes(model.predict(rows))
            integer[held_out] = indexes(model.encode().predict(rows))
            owner.publish(
                model, token.name, "A fold of a running evaluation", token, listed=False, breaking=True
            )
            started = time.perf_counter()
            with owner.classifier(token) as classifier:
                encrypted[held_out] = indexes(classifier.predict(rows))
            seconds += time.perf_counter() - started
            traffic += classifier.traffic.bytes_sent + classifier.traffic.bytes_received
            if client and fold:  # many folds must not fill the account's quota
                owner.delete(token.name, classifier.version - 1)
    report(folds, folds)
    confusion = np.bincount(truth * len(classes) + encrypted, minlength=len(classes) ** 2)
    confusion = confusion.reshape(len(classes), -1)
    return Evaluation(
        rows=len(truth),
        folds=folds,
        plain_accuracy=float(np.mean([np.mean(plain[test] == truth[test]) for _, test in splits])),
        encrypted_accuracy=float(np.mean([np.mean(encrypted[test] == truth[test]) for _, test in splits])),
        disagreements=int((encrypted != plain).sum()),
        integer_disagreements=int((encrypted != integer).sum()),
        classes=classes,
        confusion=confusion.tolist(),
        precision=_shares(confusion.diagonal(), confusion.sum(axis=0)),
        recall=_shares(confusion.diagonal(), confusion.sum(axis=1)),
        encrypted_seconds=seconds,
        encrypted_bytes=traffic,
    )


def _shares(parts: Indexes, totals: Indexes) -> list[float | None]:
    return [
        part / total if total else None for part, total in zip(parts.tolist(), totals.tolist(), strict=True)
    ]


def _ordered(labels: set[Any]) -> list[Any]:
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def _splits(truth: Indexes, folds: int) -> list[tuple[Indexes, Indexes]]:
    from sklearn.model_selection import StratifiedKFold

    largest = int(np.bincount(truth).max())
    if largest < 2:
        raise InputError("No class has two rows, so nothing can be held out.", "Check the label column.")
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= largest:
        message = f"The table cannot be cut into {folds} folds: its largest class has {largest:,} rows."
        raise InputError(message, f"Use 2 to {largest:,} folds.")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a rare class misses some folds
        return list(StratifiedKFold(folds, shuffle=True, random_state=0).split(truth, truth))


@contextmanager
def _scratch_model(client: "Client | None") -> Iterator[tuple["Client", Token]]:
    """An owner, and a token for a name that nothing else uses and that goes afterwards."""
    with ExitStack() as held:
        if client is None:
            from veilml.local.stack import local_stack

            client = held.enter_context(local_stack()).register("evaluation")
        token = Token.generate(client.account, f"evaluation-{secrets.token_hex(6)}")
        try:
            yield client, token
        except BaseException:
            with suppress(VeilError):  # the first failure is the one to tell
                client.delete(token.name)
            raise
        client.delete(token.name)
