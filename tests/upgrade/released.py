"""What users do with an earlier release. This script runs on that release's code, never on today's.

`write FOLDER URL` leaves all that the release can store in FOLDER, and in the PostgreSQL database at URL.
`classify FOLDER` is a client of that release, calling whatever services now run on that state.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

import veilml

PASSWORDS = {"north": "northern password", "south": "southern password"}
OWNERS = ("alice", "bob")
START = np.array([[2.0, 2.0], [8.0, 7.0]])


def run(module, *arguments, **options):
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def train_models(folder):
    """One model of each kind of feature. Returns the labels that each gives its own table."""
    draw = np.random.default_rng(0)
    sick = draw.integers(2, size=60)
    words = [["lunch", "today", "meeting", "notes"], ["prize", "winner", "claim", "today"]]
    wards = {
        "ward": [draw.choice(["east", "west", "north"][flag : flag + 2]) for flag in sick],
        "shift": draw.choice(["day", "night"], 60),
        "target": np.where(sick, "ill", "well"),
    }
    messages = {
        "message": [" ".join(draw.choice(words[flag], 3)) for flag in sick],
        "target": np.where(sick, "spam", "ham"),
    }
    iris = load_iris(as_frame=True).frame[::3]
    tables = {"iris": iris.assign(target="kind " + iris.target.astype(str)), "wards": wards, "spam": messages}
    labels = {}
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(rows := folder / f"{name}.csv", index=False)
        model = veilml.train(rows, label="target", text=["message"] if name == "spam" else [])
        model.save(folder / f"{name}.json")
        labels[name] = model.predict(rows).tolist()
    return labels


def start_pair(folder, url):
    try:
        from veilml.local.pair import LocalPair
    except ImportError:  # where 0.1.0 had it
        from veilml.clustering.local import LocalPair

    class Pair(LocalPair):
        def _peer(self):
            super()._peer()
            self.stacks[1].processes["model-store"].environment["VEILML_DATABASE_URL"] = url

    pair = Pair(folder / "state", 1, None)
    if hasattr(pair, "start"):  # 0.1.0 started by itself
        pair.start()
    return pair


def fill_catalogue(folder, side, stack, alice, bob):
    """Returns an unused invitation."""
    stack.register("carol", PASSWORDS[side])
    for name in ("iris", "wards", "spam", "iris"):
        if name == "spam":  # so that the models are under two of the key-holder's keys
            key_holder = stack.processes["key-holder"]
            run("veilml_services", "rotate-key", env=key_holder.environment)
            key_holder.restart()
        model = veilml.load_model(folder / f"{name}.json")
        alice.publish(model, name=name, description=f"About {name}", token=folder / f"{side}-{name}.token")
        alice.grant(name, "bob", rows=1000)
    alice.grant("wards", "carol", rows=5)
    alice.revoke("wards", "carol")
    with bob.classifier(folder / f"{side}-wards.token") as classifier:
        classifier.predict(folder / "wards.csv")
    login = ["login", "bob", "--server", stack.address, "--ca-file", stack.ca_file]
    run("veilml", *login, input=PASSWORDS[side])
    return run("veilml_services", "invite", env=stack.processes["model-store"].environment).strip()


def run_jobs(alice, bob):
    """One job that is done, and one that still waits for bob."""
    rows = START[np.arange(40) % 2] + np.random.default_rng(1).uniform(-1, 1, (40, 2))
    terms = {"bounds": {"x": (0, 10), "y": (0, 10)}, "owners": list(OWNERS)}
    finished, waiting = (alice.propose(veilml.KMeans(2, init=START), **terms) for _ in range(2))
    alice.join(waiting, rows[:21])
    alice.join(finished, rows[:21])
    bob.join(finished, rows[21:])
    results = {"alice": alice.result(finished, timeout=200), "bob": bob.result(finished)}
    return {
        "finished": finished.id,
        "open": waiting.id,
        "bobs_rows": rows[21:].tolist(),
        "centroids": results["bob"].cluster_centers_.tolist(),
        "iterations": results["bob"].n_iter_,
        "labels": {name: result.labels_.tolist() for name, result in results.items()},
    }


def write(folder, url):
    facts = {"labels": train_models(folder)}
    with start_pair(folder, url) as pair:
        stacks = dict(zip(PASSWORDS, pair.stacks, strict=True))
        alices, bobs = ([stacks[side].register(name, PASSWORDS[side]) for side in stacks] for name in OWNERS)
        facts["jobs"] = run_jobs(veilml.ClusterClient(*alices), veilml.ClusterClient(*bobs))
        for (side, stack), alice, bob in zip(stacks.items(), alices, bobs, strict=True):
            invitation = fill_catalogue(folder, side, stack, alice, bob)
            stack.processes["protocol-runner"].stop()  # it hands back the rows that it has leased
            store = stack.processes["model-store"]
            run("veilml_services", "backup", folder / f"{side}.gz", env=store.environment)
            facts[side] = {
                "address": stack.address,
                "password": PASSWORDS[side],
                "invitation": invitation,
                "credentials": {client.account: client.connection.credential for client in (alice, bob)},
                "audit": [[event.action, event.model, event.user, event.rows] for event in alice.audit()],
            }
    (folder / "facts.json").write_text(json.dumps(facts))


def classify(folder):
    north = json.loads((folder / "facts.json").read_text())["north"]
    ca_file = folder / "state" / "north" / "tls" / "ca.crt"
    with veilml.connect(north["address"], ca_file, credential=north["credentials"]["alice"]) as client:
        labels = {
            name: client.classifier(folder / f"north-{name}.token")
            .predict(pd.read_csv(folder / f"{name}.csv")[:1])
            .tolist()
            for name in ("wards", "spam")
        }
    print(json.dumps(labels))


if __name__ == "__main__":
    {"write": write, "classify": classify}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
