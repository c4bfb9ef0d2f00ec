"""What publishing shows to whom, and what it says of extraction."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.naive_bayes import GaussianNB

import veilml
from veilml.extraction import extraction_rows, guessed_parameters
from veilml.model import Model
from veilml.model.features import Gaussian, Poisson
from veilml.schema.source import Source


@pytest.mark.parametrize(
    "density",
    [
        lambda mean: Gaussian(Source("x"), np.array([mean, mean + 9]), np.full(2, 16.0), floor=1e-3),
        lambda mean: Gaussian(Source("x"), np.array([mean, mean + 9]), np.full(2, 16.0)),
        lambda mean: Poisson(Source("x"), np.array([mean, mean + 40]), floor=1e-3),
    ],
    ids=["floored", "plain", "Poisson"],
)
def test_under_a_declared_range_the_schema_tells_nothing_of_the_means(density):
    models = [Model("ab", [0, 0], [density(mean)]) for mean in (120.0, 870.0)]
    first, second = (veilml.load_model(model, ranges={"x": (0, 1000)}) for model in models)
    assert first.schema.features == second.schema.features
    assert list(second.encode().predict([[868]])) == ["a"]
    assert len(first.encode().predict([[0], [1000]])) == 2


def test_the_preview_says_who_sees_what():
    frame = pd.DataFrame({"ward": ["east", "west"] * 2, "relapsed": ["yes", "no"] * 2})
    told = veilml.preview(veilml.train(frame, "relapsed")).disclosure
    listed, sealed = " ".join(told.listed + told.shape), " ".join(told.sealed)
    assert "ward" in listed and "yes" in listed
    assert all(word in sealed and word not in listed for word in ("relapsed", "east"))


def test_the_cost_of_extraction_errs_low(stack):
    """915 rows have been enough to copy this model."""
    estimator = GaussianNB().fit(*load_breast_cancer(return_X_y=True))
    owner = stack.register("extraction")
    owner.publish(estimator, name="cancer")
    assert owner.model("cancer").info.extraction_rows == veilml.preview(estimator).extraction_rows == 600
    assert 0 < extraction_rows(guessed_parameters(lines=181, classes=2, width=64), 2) < 915
