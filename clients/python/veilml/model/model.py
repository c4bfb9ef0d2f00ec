"""A model as its owner holds it: to try out, save, give a threshold or risk bands, and encode."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from veilml import tables
from veilml.model import json_format
from veilml.model.bands import Bands, Calibration
from veilml.model.encoding import encode
from veilml.model.integer import IntegerModel
from veilml.model.scoring import FloatModel
from veilml.schema import Schema
from veilml.schema.document import Floats, Value
from veilml.tables.cells import listed, plain, shown
from veilml_core.errors import InputError, Reason
from veilml_core.shape import MAX_CLASSES


class Model(FloatModel):
    @property
    def schema(self) -> Schema:
        return self.encode().schema

    def encode(self) -> IntegerModel:
        return self._encoded

    @cached_property
    def _encoded(self) -> IntegerModel:
        return encode(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        json_format.save(self, path)

    def changed(self, **changes: Any) -> "Model":
        """A copy, with some of the constructor's arguments replaced."""
        kept = ("log_priors", "features", "columns", "label", "calibration", "decision", "reference")
        return Model(self.scored_classes, **{name: getattr(self, name) for name in kept} | changes)

    def bands(self, edges: Sequence[float], *, of: Value, names: Sequence[Value] | None = None) -> "Model":
        """A model that answers with the band in which the probability of the class `of` lies.

        Each edge starts a band, as in `numpy.digitize`. Names are listed for all to see, so the default
        ones, "band 1" and up, do not tell the edges.
        """
        calibration, place, starts = self._probability_model(), self._place(of), _edges(edges)
        if names is None:
            names = [f"band {number}" for number in range(1, len(starts) + 2)]
        decision = Bands.of_probability(
            calibration, place, starts, [names] if isinstance(names, str) else names
        )
        reference = self.reference and self.reference.banded(place, starts, range(len(starts) + 1))
        return self.changed(decision=decision, reference=reference)

    def threshold(self, probability: float, *, of: Value) -> "Model":
        """A model that answers `of` where its probability is at least this, and otherwise the other class."""
        calibration, place, starts = self._probability_model(), self._place(of), _edges([probability])
        outcomes = [1 - place, place]
        decision = Bands.of_probability(
            calibration, place, starts, [self.scored_classes[n] for n in outcomes]
        )
        reference = self.reference and self.reference.banded(place, starts, outcomes)
        return self.changed(decision=decision.in_order_of(self.scored_classes), reference=reference)

    def _probability_model(self) -> Calibration:
        if len(self.scored_classes) != 2:
            raise InputError(
                f"Bands and thresholds need a model of two classes, and this has {len(self.scored_classes)}.",
                "Train a model of the one class against all the others.",
            )
        if self.calibration is None:
            raise InputError(
                "This model's scores are not probabilities, so it can have no bands or threshold on one.",
                "Use LogisticRegression, or wrap it in CalibratedClassifierCV with ensemble=False.",
            )
        return self.calibration

    def _place(self, name: Value) -> int:
        if (place := tables.CategoryMatcher(self.scored_classes)(plain(name))) is None:
            raise InputError(
                f"{shown(name)} is not one of the model's classes, {listed(self.scored_classes)}."
            )
        return place


def _edges(edges: Any) -> Floats:
    try:
        starts = np.array(edges, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        starts = np.empty(0)
    if starts.ndim != 1 or not len(starts) or not (np.diff([0, *starts, 1]) > 0).all():
        raise InputError(
            "A threshold or an edge is a probability above 0 and under 1, and edges must rise.",
            "Write 5% as 0.05, and leave out the ends 0 and 1.",
        )
    if len(starts) >= MAX_CLASSES:
        raise InputError(f"A model may have at most {MAX_CLASSES} bands.", reason=Reason.TOO_LARGE)
    return starts
