"""Stacks to try things on: two published models, and a clustering job that waits for the guest."""

from sklearn import datasets

from veilml.clustering.client import ClusterClient
from veilml.clustering.methods import KMeans
from veilml.config import Target
from veilml.console.workspace import Hub
from veilml.local.pair import LocalPair
from veilml.schema import grids
from veilml.tables import CsvWriter
from veilml.training import train

BUDGET = 10_000
DESCRIPTIONS = {
    "iris": "Tells three species of iris from four measurements of a flower, in centimetres. "
    "Data by R. A. Fisher and E. Anderson.",
    "wine": "Tells three Italian cultivars from thirteen chemical measurements of a wine. "
    "Data by M. Forina and others.",
}


def furnish(hub: Hub, pair: LocalPair) -> None:
    lab, visitor = pair.register("lab"), pair.register("guest")
    owner, guest = hub.adopt(lab.clients[0]), hub.adopt(visitor.clients[0])
    owner.second, guest.second = lab.clients[1], visitor.clients[1]
    hub.demo_peer = Target(pair.stacks[1].address, str(pair.stacks[1].ca_file))
    for name, label in (("iris", "species"), ("wine", "cultivar")):
        data = getattr(datasets, f"load_{name}")()
        columns = [column.removesuffix(" (cm)") for column in data.feature_names]
        classes = [text.replace("class_", "cultivar ") for text in data.target_names.tolist()]
        labels = [classes[target] for target in data.target]
        path = hub.samples[f"{name}.csv"] = hub.scratch / f"{name}.csv"
        with open(path, "w", encoding="utf-8") as file:
            CsvWriter(file, [*columns, label]).write(*data.data.T, labels)
        tops = map(grids.power_of_ten_above, data.data.max(axis=0))
        model = train(
            path, label, ranges={column: (0, top) for column, top in zip(columns, tops, strict=True)}
        )
        owned = owner.wallet.make(owner.account, name)
        owner.client.publish(model, name, DESCRIPTIONS[name], owned.token)
        owner.client.grant(name, guest.account, BUDGET)
        owned.examples = guest.wallet.add(owned.token).examples = {
            text: [f"{value:g}" for value in data.data[labels.index(text)]] for text in classes
        }
    job = lab.propose(KMeans(3), {"petal length": (0, 8), "petal width": (0, 3)}, ["lab", "guest"])
    ClusterClient(*lab.clients, receipts=hub.receipts.folder).join(job, hub.samples["iris.csv"])
    hub.first = guest
