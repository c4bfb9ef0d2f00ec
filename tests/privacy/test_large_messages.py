"""A model and a batch that no single gRPC message could carry, with default settings."""

import os

import numpy as np

from benchmarks.load.workload import workload
from tests.privacy.protocol import NAME, Published
from veilml.model.features import Lookup
from veilml.model.model import Model
from veilml.schema.choices import Category
from veilml_common.transport.channels import MAX_MESSAGE_BYTES

# Paillier's cost grows with the model, so by default it is only just over the limit.
MODEL_BYTES = int(os.environ.get("VEILML_TEST_MODEL_BYTES", MAX_MESSAGE_BYTES + 1))
BATCH_BYTES = 50_000_000


def test_a_model_larger_than_a_message(two_runners):
    classes, features = 64, 8
    width = workload(classes, features).model.schema.shape.width
    work = workload(classes, features, 1 + 4 * MODEL_BYTES // (features * (classes - 1) * (width + 1)))
    published = Published(two_runners, work.model)
    assert published.owner.model(NAME).versions[0].size_bytes > MODEL_BYTES
    with published.user().classifier(published.token) as classifier:
        assert classifier.predict(work.rows[:3]).tolist() == work.labels[:3].tolist()


def test_a_batch_of_50_megabytes(two_runners, tmp_path):
    names, random = np.array([letter * 60 for letter in "abcd"]), np.random.default_rng(0)
    columns = [f"column-{number}" for number in range(8)]
    features = [Lookup(Category(name, tuple(names.tolist())), -random.random((4, 3))) for name in columns]
    published = Published(two_runners, Model(["x", "y", "z"], np.zeros(3), features))
    rows = names.astype(object)[random.integers(4, size=(BATCH_BYTES // 480, len(columns)))]
    (path := tmp_path / "rows.csv").write_text("\n".join(map(",".join, [columns, *rows])))
    assert path.stat().st_size > BATCH_BYTES
    with published.user().classifier(published.token) as classifier:
        assert (classifier.predict(path) == published.model.encode().predict(path)).all()
        assert classifier.traffic.bytes_sent > BATCH_BYTES
