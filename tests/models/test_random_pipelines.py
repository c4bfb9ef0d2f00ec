"""Random pipelines of every supported part, against scikit-learn's own labels."""

import pytest

from tests.models import pipelines
from veilml.importers import load_model
from veilml.schema import Schema
from veilml.tables import open_table

pytestmark = pytest.mark.filterwarnings("ignore")
GROUPS, EACH = 8, 25


@pytest.mark.parametrize("group", range(GROUPS))
def test_each_agrees_on_fresh_rows_and_takes_its_training_rows(group):
    for seed in range(group * EACH, (group + 1) * EACH):
        estimator, rows, fresh, expected = pipelines.fitted(seed)
        encoded = load_model(estimator).encode()
        assert (encoded.predict(fresh) != expected).sum() <= len(fresh) // 1000, seed
        assert (encoded.predict(rows) != estimator.predict(rows)).sum() <= 1, seed


@pytest.mark.parametrize("seed", range(200, 212))
def test_the_model_file_and_the_schema_hold_all_of_it(seed, tmp_path, specification):
    estimator, _, fresh, expected = pipelines.fitted(seed)
    model = load_model(estimator)
    model.save(tmp_path / "model.json")
    specification(tmp_path / "model.json")
    again = load_model(tmp_path / "model.json").encode()
    assert again.schema.to_json() == model.schema.to_json()
    assert (again.table == model.encode().table).all()
    schema = Schema.from_json(model.schema.to_json())
    (batch,) = open_table(fresh, columns=schema.columns).batches(len(fresh))
    assert (schema.labels[again.winners(schema.encode(batch))] != expected).sum() <= 1
    assert model.encode().agreement(fresh.to_dict("records")).disagreements <= 1


@pytest.mark.parametrize("seed", range(200, 208))
def test_a_sample_goes_through_the_services(encrypted, seed):
    estimator, _, fresh, expected = pipelines.fitted(seed)
    assert list(encrypted(load_model(estimator)).predict(fresh[:30])) == list(expected[:30])
