"""Two stores and two runners on one PostgreSQL: what is done through one holds at the other."""

import secrets

import pytest
from sklearn.datasets import load_iris

import veilml
from tests.services.wire import PASSWORD, database_of, refused
from veilml_core.errors import Reason
from veilml_services.store import administration

FLOWERS = load_iris(as_frame=True).frame


@pytest.fixture(scope="module")
def replicas(postgresql):
    settings = postgresql.new_database()
    with (
        veilml.local_stack(redis=False, settings=settings) as first,
        veilml.local_stack(redis=False, settings=settings | {"key_file": first.key_file}) as second,
    ):
        yield first, second


class Sale:
    """An owner at the first store, and a customer whose API key has a session at each runner."""

    def __init__(self, replicas):
        self.owner = replicas[0].register(f"owner-{secrets.token_hex(4)}", PASSWORD)
        self.customer = replicas[1].register(f"customer-{secrets.token_hex(4)}", PASSWORD)
        self.name, self.model = self.customer.account, veilml.train(FLOWERS, label="target")
        token = self.owner.publish(self.model, name="iris", listed=False)
        self.grant = self.owner.grant("iris", self.name, 1000)
        key = self.customer.create_key("backend", scopes=["classify"])
        self.backends = [stack.connect() for stack in replicas]
        for backend in self.backends:
            backend.connection.credential = key.secret
        self.classifiers = [backend.classifier(token) for backend in self.backends]

    def classify(self, rows):
        """So many at each runner, one at a time, so that both lease ahead."""
        for row in range(rows):
            for classifier in self.classifiers:
                assert classifier.predict(FLOWERS[row : row + 1]) == self.model.predict(
                    FLOWERS[row : row + 1]
                )

    def is_refused(self, reason):
        for classifier in self.classifiers:
            with refused(reason):
                classifier.predict(FLOWERS[:1])
        return True


@pytest.fixture
def sale(replicas):
    sale = Sale(replicas)
    sale.classify(7)
    return sale


def test_grants_and_usage_add_up_while_the_runners_hold_leases(sale):
    assert sale.owner.top_up("iris", sale.name, 10).id == sale.grant.id
    sale.classify(1)
    second = sale.owner.grant("iris", sale.name, 6)
    sale.classify(3)
    assert sale.is_refused(Reason.BUDGET_SPENT)
    third = sale.owner.grant("iris", sale.name, 1000, monthly=True)
    sale.classify(4)
    for client in (sale.owner, sale.customer, *sale.backends):
        rows = dict.fromkeys([sale.grant.id, second.id, third.id], 0)
        for line in client.usage():
            rows[line.grant] += line.rows
        assert list(rows.values()) == [16, 6, 8]


def test_disabling_holds_at_every_runner_when_it_returns(replicas, sale):
    with database_of(replicas[0]) as database:
        administration.disable(database, sale.name)
        assert sale.is_refused(Reason.ACCOUNT_DISABLED)
        administration.enable(database, sale.name)
    sale.classify(1)
    sale.customer.revoke_key("backend")
    assert sale.is_refused(Reason.NOT_LOGGED_IN)


def test_a_deleted_customer_is_shut_out_and_stays_on_the_bill(replicas, sale):
    sale.customer.delete_account(PASSWORD)
    heir = replicas[0].register(sale.name)
    assert sale.is_refused(Reason.NOT_LOGGED_IN)
    assert heir.models("iris") == heir.usage() == sale.owner.grants("iris") == []
    usage = sale.owner.usage()
    assert sum(line.rows for line in usage) == 14
    assert usage[0].user.startswith(f"{sale.name} (deleted ")


def test_a_deleted_owners_model_ends_at_every_runner(sale):
    sale.owner.delete_account(PASSWORD)
    assert sale.is_refused(Reason.MODEL_NOT_FOUND)
    assert sum(line.rows for line in sale.customer.usage()) == 14
