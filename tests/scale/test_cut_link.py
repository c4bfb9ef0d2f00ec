import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans

from tests.scale.network import ADDRESSES, SERVERS, Network
from tests.servers import eventually
from veilml.local.processes import Group
from veilml_services.initialise import initialise

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="making network namespaces needs root")
ROOT = Path(__file__).parents[2]
START = np.array([[1.0, 1.0], [1.5, 1.0], [1.0, 1.5]])  # poor, so that the job takes several iterations


@pytest.fixture
def network(tmp_path):
    for name in SERVERS:
        list(initialise(tmp_path / name / "tls", [ADDRESSES[name]]))
        shutil.copy(tmp_path / name / "tls" / "ca.crt", tmp_path / f"{name}.crt")
    with Network() as made, closing(Group()) as group:
        script = [sys.executable, "-m", "tests.scale.host", str(tmp_path)]
        hosts = [
            group.spawn([*made.on(own), *script, own, peer], cwd=ROOT)
            for own, peer in (SERVERS, SERVERS[::-1])
        ]
        try:
            eventually(lambda: len(list(tmp_path.glob("*.ready"))) == 2, 120)
            yield made
        finally:
            for host in hosts:
                host.send_signal(signal.SIGINT)
            for host in hosts:
                host.wait(90)


def test_a_job_survives_a_link_that_is_cut_and_restored(network, tmp_path):
    def veilml(line, **options):
        command = [*network.on("owner"), sys.executable, "-m", "veilml", *line.split()]
        environment = os.environ | {"VEILML_HOME": str(tmp_path / "home")}
        return subprocess.check_output(
            command, cwd=tmp_path, env=environment, text=True, timeout=200, **options
        )

    def log(name):
        return (tmp_path / name / "logs" / "protocol-runner.log").read_text()

    def state():
        return json.loads(veilml(f"cluster status {job} --json"))["state"]

    centres = np.array([[2.0, 2.0], [8.0, 3.0], [5.0, 8.0]])
    rows = centres[np.arange(3000) % 3] + np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    for name, table in (("rows", rows), ("start", START)):
        pd.DataFrame(table, columns=["x", "y"]).to_csv(tmp_path / f"{name}.csv", index=False)
    for name in SERVERS:
        veilml(
            f"register alice --server {ADDRESSES[name]}:7440 --ca-file {name}.crt", input=f"{name} password"
        )
    job = veilml(
        "cluster propose -k 3 --init start.csv --bounds x=0:10 --bounds y=0:10 --owner alice"
    ).strip()

    network.limit("4mbit")  # so that the job cannot end before the cut
    veilml(f"cluster join {job} rows.csv")
    eventually(lambda: network.bytes_sent("north") + network.bytes_sent("south") > 2_000_000, 120)
    network.cut()
    # For so long that both runners give up their connections, and must start again from a checkpoint.
    eventually(lambda: all("job attempt ended" in log(name) for name in SERVERS), 120)
    eventually(lambda: state() == "waiting_for_peer", 120)

    network.restore()
    network.limit("10gbit")
    veilml(f"cluster result {job} -o labels.csv --centroids centroids.csv")
    expected = KMeans(3, init=START, n_init=1, tol=0).fit(rows)
    assert pd.read_csv(tmp_path / "labels.csv").cluster.tolist() == expected.labels_.tolist()
    centroids = pd.read_csv(tmp_path / "centroids.csv")[["x", "y"]]
    assert np.allclose(centroids, expected.cluster_centers_, atol=0.01)
