import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from tests.client.conftest import offline  # noqa: F401
from tests.servers import eventually
from veilml import load_model
from veilml.local.processes import Group

GUIDE = Path(__file__).parents[2] / "docs" / "peering.md"
TERMS = ("--bounds", "x=0:10", "--bounds", "y=0:10")
CORNERS = "id,x,y\n" + "".join(f"p{row},{1 + 8 * (row % 2)},2.5\n" for row in range(12))


@pytest.fixture
def veilml(offline):  # noqa: F811
    Path("rows.csv").write_text(CORNERS)
    return offline


def register(veilml, stacks):
    name = f"owner-{secrets.token_hex(3)}"
    for stack in stacks:
        password = secrets.token_hex(8)
        veilml("register", name, "--server", stack.address, "--ca-file", stack.ca_file, input=f"{password}\n")
    return name


def test_a_job_from_proposal_to_picture(veilml, pair):
    bob, alice = register(veilml, pair.stacks), register(veilml, pair.stacks)
    Path("start.csv").write_text("y,x\n2,0\n2,10\n9,5\n")
    terms = (*TERMS, "--owner", alice, "--owner", bob, "--init", "start.csv")
    job = veilml("cluster", "propose", "-k", 3, *terms).stdout.strip()
    joined = veilml("cluster", "join", job, "rows.csv")
    assert "x from 0 to 10" in joined.stderr and f"waiting for {bob}" in joined.stdout
    assert f"{alice} (12 rows)" in veilml("cluster", "status", job, "--as", bob).stdout
    veilml("cluster", "join", job, "-", "--as", bob, input="X;Y\n9,0;2,5\n")
    files = ("-o", "labels.csv", "--centroids", "centroids.csv", "--plot", "mine.png")
    shown = veilml("cluster", "result", job, *files, "--rows", "rows.csv", "--id", "id")
    assert "1 cluster is blank (2)" in shown.stderr and "2.5000" in shown.stdout
    assert Path("labels.csv").read_text().startswith("id,cluster\np0,0\np1,1\n")
    assert pd.read_csv("centroids.csv").round(2).fillna(-1).values.tolist() == [
        [0, 1, 2.5],
        [1, 9, 2.5],
        [2, -1, -1],
    ]
    assert Path("mine.png").read_bytes().startswith(b"\x89PNG")
    assert veilml("cluster", "result", job, "--as", bob).stdout == "cluster\n1\n"
    assert veilml.json("cluster", "result", job)["centroids"][2] is None
    assert [(own["id"], own["state"]) for own in veilml.json("cluster", "list")] == [(job, "done")]
    assert job in veilml("cluster", "list").stdout
    assert (
        "input" in veilml.error("cluster", "result", job, "--rows", "rows.csv", "-o", "rows.csv")["message"]
    )
    assert "--rows" in veilml.error("cluster", "result", job, "--plot", "mine.png")["hint"]
    assert "3 rows" in veilml.error("cluster", "result", job, "--rows", "start.csv")["message"]


def test_owners_of_columns_and_a_cancel(veilml, pair):
    bob, alice = register(veilml, pair.stacks), register(veilml, pair.stacks)
    proposal = ("cluster", "propose", "-k", 2, *TERMS, "--owner", f"{alice}=x", "--owner", f"{bob}=y")
    job = veilml.json(*proposal)["id"]
    for owner in (alice, bob):
        veilml("cluster", "join", job, "rows.csv", "--id", "id", "--as", owner)
    labels = veilml.json("cluster", "result", job, "--rows", "rows.csv", "--plot", "one.svg")["labels"]
    assert labels in ([0, 1] * 6, [1, 0] * 6) and Path("one.svg").exists()
    assert veilml.json("cluster", "cancel", veilml.json(*proposal)["id"])["state"] == "cancelled"


def test_one_login_is_not_enough(veilml, pair):
    register(veilml, pair.stacks[:1])
    assert "two servers" in veilml.error("cluster", "list")["message"]


def test_the_demo(veilml):
    report = json.loads(veilml.process("cluster", "demo", "--json").stdout)
    assert report["disagreements"] == 0 and len(report["centroids"]) == 3 and len(report["labels"]) == 200


def test_the_peering_guide(veilml, tmp_path):
    """Its commands as they stand, but on free loopback ports, and with `scp` copying between two folders."""
    *operator, owner = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with closing(Group()) as group:
        ports = {}

        def on_loopback(script, own, other):
            def moved(match):
                side = other if match[1] in ("$PEER_HOST", "south.example.org") else own
                if (side, match[2]) not in ports:
                    ports[side, match[2]] = group.reserve_port()
                return f"127.0.0.1:{ports[side, match[2]]}"

            return re.sub(r"([$\w.]+):(\d{4})\b", moved, script)

        hosts = []
        for own, other in (("north", "south"), ("south", "north")):
            (tmp_path / own).mkdir()
            script = on_loopback("\n".join(operator), own, other)
            script = re.sub(
                "north|south", lambda m, own=own, other=other: own if m[0] == "north" else other, script
            )
            scp = 'scp() { until cp "../$PEER/tls/ca.crt" "$2"; do sleep 0.2; done; }'
            with open(tmp_path / f"{own}.log", "w") as log:
                command = ["bash", "-ec", f"{scp}\n{script}\nwait"]
                hosts.append(group.spawn(command, cwd=own, env=environment, stderr=log))
        for own in ("north", "south"):
            eventually(lambda own=own: "peer is up" in Path(f"{own}.log").read_text(), 120)
            Path(f"{own}.crt").write_bytes(Path(own, "tls", "ca.crt").read_bytes())
        script = on_loopback(owner, "north", "south").replace(
            "veilml register", "echo password-$RANDOM | veilml register"
        )
        done = subprocess.run(
            ["bash", "-ec", script], env=environment, capture_output=True, text=True, timeout=120
        )
    for host in hosts:
        host.wait()
    assert done.returncode == 0, done.stderr
    assert sorted(pd.read_csv("labels.csv").cluster) == [0] * 6 + [1] * 6


def test_from_a_description_to_assigning_new_rows(veilml, pair):
    alice = register(veilml, pair.stacks)
    lines = [
        f"p{row},{'' if row == 3 else 20 + 60 * (row % 2) + row % 5},{'ew'[row % 2]}" for row in range(48)
    ]
    Path("rows.csv").write_text("\n".join(["id,age,ward", *lines[:10], ",,", *lines[10:]]))
    Path("reversed.csv").write_text("\n".join(["id,age,ward", *lines[::-1]]))
    columns = ("--bounds", "age=18:100", "--categories", "ward=e, w", "--owner", alice)
    described = veilml("cluster", "propose", "--describe", *columns).stdout.strip()
    veilml("cluster", "join", described, "rows.csv")
    assert [column["count"] for column in veilml.json("cluster", "result", described)["columns"]] == [
        47,
        48,
        48,
    ]
    assert "ward=w" in veilml("cluster", "result", described, "-o", "columns.csv").stdout
    assert pd.read_csv("columns.csv")["mean"].tolist()[1:] == pytest.approx([0.5, 0.5])

    method = ("--hierarchy", "--n-init", 1, "--z-scores", described, "--weight", "ward=2")
    job = veilml("cluster", "propose", *method).stdout.strip()
    assert "with weight 2" in veilml("cluster", "join", job, "rows.csv").stderr
    assert "suggested" in veilml("cluster", "result", job, "--tree", "tree.svg", "--save", "tree.json").stderr
    labels = veilml("cluster", "result", job, "--cut", 2).stdout.splitlines()[1:]
    assert labels.pop(10) == '""' and labels in (["0", "1"] * 24, ["1", "0"] * 24)  # the empty row is kept
    assert (
        veilml.error("cluster", "result", job, "--rows", "reversed.csv", "--id", "id")["reason"]
        == "ROWS_DIFFER"
    )
    expected = [f"p{row},{labels[row]}" for row in reversed(range(48))]
    for source in (job, "tree.json"):
        assert (
            veilml("cluster", "assign", source, "reversed.csv", "--id", "id", "--cut", 2).stdout.split()[1:]
            == expected
        )

    veilml("cluster", "result", job, "--cut", 2, "--model", "model.json")
    assert list(map(str, load_model("model.json").predict("rows.csv"))) == labels

    copied = veilml.json("cluster", "propose", "--like", job, "-k", 4, "--fill", "age=50")["terms"]
    assert (copied["n_clusters"], copied["z_scores"], copied["columns"][0]["fill"]) == (4, described, 50)
    private = veilml("cluster", "propose", "--like", described, "-k", 2, "--epsilon", 1).stderr
    assert "no result becomes more than 2.72 times as likely" in private
    assert (
        "takes no --leaves" in veilml("cluster", "propose", "-k", 2, "--leaves", 9, *columns, status=2).stderr
    )

    veilml("cluster", "receipt", "export", job, "job.receipt")
    Path("home", "receipts", f"{job}.{alice}.json").unlink()
    assert veilml.error("cluster", "result", job)["reason"] == "WRONG_RECEIPT"
    veilml("cluster", "receipt", "import", "job.receipt")
    assert veilml.json("cluster", "result", job)["sizes"] == [24, 24]
    veilml("cluster", "delete", job, "--yes")
    assert veilml.error("cluster", "result", job)["reason"] == "JOB_STATE"
