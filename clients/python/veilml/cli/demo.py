"""demo."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from veilml.cli import options, output

if TYPE_CHECKING:
    from veilml.model.model import Model

BUDGET = 1000
SHOWN_ROWS = [0, 25, 50, 75, 100, 125]  # two of each species
SAMPLE_BYTES = 24


@click.command()
@options.json_option
def demo(as_json: bool) -> None:
    """Publish a model of the iris flowers, classify them as another user, and show what the cloud saw.

    It runs the real services on this machine, and leaves nothing behind.
    """
    from veilml.local.stack import local_stack

    step = output.note if as_json else output.say
    with ThreadPoolExecutor(1) as background, output.working("Starting the services"):
        training = background.submit(_iris)
        stack = local_stack()
    with stack:
        model, columns, rows = training.result()
        for note in stack.notes:
            output.note(note)
        step(f"1. A model-store, a key-holder and a runner are up, with TLS, at {stack.address}.")
        alice, bob = stack.register("alice"), stack.register("bob")
        token = alice.publish(model, "iris", "Iris species from four measurements")
        step(f"2. alice publishes her iris model, encrypted with {token.key.public.n.bit_length()}-bit keys.")
        alice.grant("iris", "bob", rows=BUDGET)
        step(f"3. She grants bob {BUDGET:,} rows, hands him the token, and goes offline.")
        alice.close()
        with bob.classifier(token) as classifier:
            labels = classifier.predict(rows).tolist()
            started = time.perf_counter()
            classifier.predict(rows[:1])
            one_row = time.perf_counter() - started
        step(
            f"4. bob classifies {len(rows)} flowers, then one alone, which takes {output.duration(one_row)}."
        )
        stored, traffic = bob.model("alice/iris").info.size_bytes, classifier.traffic
    plain = model.predict(rows).tolist()
    agreeing = sum(mine == hers for mine, hers in zip(labels, plain, strict=True))
    if as_json:
        cloud = asdict(traffic) | {"sample": traffic.sample.hex(), "stored_bytes": stored}
        output.print_json({"labels": labels, "disagreements": len(rows) - agreeing, "cloud_saw": cloud})
        return
    output.heading("What bob sees", spaced=True)
    shown = [[*rows[index], labels[index], plain[index]] for index in SHOWN_ROWS]
    output.table([*columns, "label", "in the clear"], shown, numeric=range(len(columns)))
    output.say(f"  {agreeing} of {len(rows)} labels equal those of alice's model in the clear.")
    output.heading("What the cloud saw", spaced=True)
    volume = f"{output.size(traffic.bytes_sent)} from bob, {output.size(traffic.bytes_received)} to him"
    output.fields(
        [
            ("The model", f"its column and class names, rough ranges and ciphertext: {output.size(stored)}"),
            ("The use", f"that bob asked for {traffic.rows} rows, and when"),
            ("The traffic", f"{traffic.messages} messages in {traffic.calls} calls: {volume}"),
            ("For a row", f"{traffic.sample[:SAMPLE_BYTES].hex()}..."),
            ("Never", "a value of the model, a measurement or a label"),
        ]
    )
    output.say()
    output.note("The stack has stopped. For one that stays, run `veilml up`.")


def _iris() -> tuple["Model", list[str], list[list[Any]]]:
    from sklearn.datasets import load_iris

    from veilml.training import train

    iris = load_iris()
    columns, rows = [name.removesuffix(" (cm)") for name in iris.feature_names], iris.data.tolist()
    labelled = [[*row, species] for row, species in zip(rows, iris.target_names[iris.target], strict=True)]
    return train(labelled, label="species", names=[*columns, "species"]), columns, rows
