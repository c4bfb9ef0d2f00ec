"""cluster demo."""

import tempfile
import time

import click

from veilml.cli import cluster_output, options, output

BOUNDS = {"age": (18, 100), "systolic": (80, 200)}
GROUPS = [(30, 112), (52, 160), (76, 128)]
PATIENTS = {"alice": (130, 60, 10), "bob": (3, 77, 120)}  # of each group
SPREAD = 6


@click.command()
@click.option("--plot", metavar="FILE", help="Draw alice's rows and the centroids, as .png, .svg or .pdf.")
@options.json_option
def demo(plot: str | None, as_json: bool) -> None:
    """Cluster two clinics' made-up patients, on two temporary deployments on this machine."""
    import numpy as np

    from veilml.clustering.client import ClusterClient
    from veilml.clustering.methods import KMeans
    from veilml.local.pair import local_pair

    cluster_output.check_outputs(pictures=[plot])
    step, random = output.note if as_json else output.say, np.random.default_rng(0)
    lows, highs = np.array(list(BOUNDS.values())).T
    rows = {
        owner: random.normal(np.repeat(GROUPS, counts, axis=0), SPREAD).round().clip(lows, highs)
        for owner, counts in PATIENTS.items()
    }
    with output.working("Starting two deployments"):
        pair = local_pair()
    with pair, tempfile.TemporaryDirectory() as receipts:
        step("1. Two deployments, north and south, are up. Their runners are peered over mutual TLS.")
        owners = {name: ClusterClient(*pair.register(name).clients, receipts=receipts) for name in rows}
        started = time.perf_counter()
        job = owners["alice"].propose(KMeans(len(GROUPS), n_init=2), BOUNDS, list(owners))
        step(f"2. alice proposes {len(GROUPS)} clusters of her and bob's patients, by age and pressure.")
        for name, owner in owners.items():
            owner.join(job, rows[name])
        step(
            f"3. Each splits {len(rows['alice'])} rows into two random shares, and sends one to each server."
        )
        with cluster_output.waiting() as progress:
            results = [owner.result(job, progress=progress) for owner in owners.values()]
        step(f"4. The servers cluster the shares, in {output.duration(time.perf_counter() - started)}.")
    result, pooled = results[0], np.vstack(list(rows.values()))
    nearest = np.nanargmin(((pooled[:, None] - result.cluster_centers_) ** 2).sum(axis=2), axis=1)
    disagreements = int((nearest != np.concatenate([own.labels_ for own in results])).sum())
    if plot:
        result.plot(rows["alice"], plot)
    if as_json:
        return output.print_json(cluster_output.result_fields(result) | {"disagreements": disagreements})
    output.heading("What alice sees", spaced=True)
    cluster_output.show_result(result)
    output.say(f"  Checked in the clear: {len(pooled) - disagreements} of {len(pooled)} labels are right.")
    output.heading("What each server saw", spaced=True)
    output.fields(
        [
            ("The job", "its terms, each owner's number of rows, and the number of iterations"),
            ("The traffic", f"{cluster_output.traffic(result.job)} with the other server"),
            ("Never", "a row, a label, a cluster's size or a centroid"),
        ]
    )
    output.say()
    output.note("Both deployments have stopped. docs/peering.md sets up two real ones.")
