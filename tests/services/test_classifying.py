"""The operator's tasks, as a user who classifies meets them."""

import pytest
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

import veilml
from tests.services.wire import PASSWORD, refused, service_command
from veilml_core.errors import Reason


@pytest.fixture(scope="module")
def iris():
    rows, labels = load_iris(return_X_y=True)
    estimator = GaussianNB().fit(rows, labels)
    return veilml.load_model(estimator), rows[::10], list(estimator.predict(rows[::10]))


def test_a_backup_restored_into_an_empty_stack_classifies_with_the_old_token(stack, iris, tmp_path):
    model, rows, labels = iris
    owner = stack.register("backup-owner")
    stack.register("backup-user", PASSWORD)
    token = owner.publish(model, name="iris")
    owner.grant("iris", "backup-user", rows=len(rows))
    backup, state = tmp_path / "backup.gz", tmp_path / "state"
    assert service_command("backup", backup, process=stack.processes["model-store"]).returncode == 0
    assert service_command("restore", backup, database_url=f"sqlite:///{state}/store.db").returncode == 0

    with veilml.local_stack(state) as restored:
        user = restored.connect()
        user.login("backup-user", PASSWORD)
        assert "lost its key" in restored.notes[0]
        with refused(Reason.KEY_LOST):
            user.classifier(token).predict(rows)

        restored.key_file.write_bytes(stack.key_file.read_bytes())
        restored.processes["key-holder"].restart()
        classifier = user.classifier(token)
        assert list(classifier.predict(rows)) == labels
        with refused(Reason.BUDGET_SPENT):
            classifier.predict(rows[:1])
        measured = restored.processes["protocol-runner"].metrics()
        assert f"veilml_rows_total {len(rows)}.0" in measured
        assert 'veilml_refusals_total{reason="BUDGET_SPENT"} 1.0' in measured
