"""The documented commands and Python names, end to end."""

import json
import os
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest

import veilml
from tests.client.conftest import PASSWORD, VEILML


@contextmanager
def running_up():
    with subprocess.Popen([*VEILML, "up"], stdout=subprocess.PIPE, text=True) as up:
        try:
            assert "is up" in up.stdout.readline()
            yield
        finally:
            up.send_signal(signal.SIGTERM)
            up.communicate()
    assert up.returncode == 0


def test_the_commands_find_a_stack_that_is_up_and_survive_its_restart(offline, iris):
    iris.to_csv("iris.csv", index=False)
    expected = ["class", *veilml.train(iris, label="class").predict(iris)]
    with running_up():
        assert "already runs" in offline.process("up", status=1, timeout=20).stderr
        offline.process("register", "bob", input=PASSWORD)
        offline("register", "alice", "--password-stdin", input=PASSWORD + "\r\n")
        offline("train", "iris.csv", "--label", "class", "-o", "iris.json")
        shown = offline("publish", "iris.json", "--name", "iris", "--token", "iris.token").stdout
        assert "setosa, versicolor, virginica" in shown
        assert "agrees on" in shown
        assert "extract the model in as few as" in offline("grant", "iris", "bob", "--rows", "1,000").stdout
        offline("logout")
        offline("login", "Bob", input=PASSWORD + "\n")
        assert offline.process("classify", "iris.csv", "--token", "iris.token").stdout.split() == expected
    for secret in ["iris.token", "home/config.json"]:
        assert stat.S_IMODE(os.stat(secret).st_mode) == 0o600
    assert PASSWORD not in Path("home/config.json").read_text()
    assert "veilml up" in offline.json("doctor", status=1)["checks"][-1]["fix"]
    with running_up():
        assert offline.json("models")[0]["grant"]["remaining_rows"] == 850
        piped = offline.process("classify", "-", "--token", "iris.token", input=iris.to_csv(sep=";"))
        assert piped.stdout.split() == expected


def test_the_python_interface(stack, iris, tmp_path):
    iris.to_csv(tmp_path / "iris.csv", index=False)
    model = veilml.train(tmp_path / "iris.csv", label="class")
    owner, user = stack.register("interface-owner"), stack.register("interface-user")
    steps = []
    token = owner.publish(model, name="iris", progress=lambda done, total: steps.append(done / total))
    assert steps == sorted(steps)
    assert steps[-1] == 1
    owner.grant("iris", "interface-user", rows=100_000)
    classifier = user.classifier(token)
    for rows in [tmp_path / "iris.csv", iris.iloc[:, ::-1], iris.iloc[:, :4].to_numpy()]:
        np.testing.assert_array_equal(classifier.predict(rows), model.predict(iris))
    assert user.model("interface-owner/iris").schema.columns == model.columns
    credential = user.connection.credential
    with veilml.connect(stack.address, stack.ca_file, credential=credential) as again:
        assert again.account == "interface-user"
        assert credential not in repr(again) + repr(again.connection)


@pytest.mark.parametrize("arguments", [["--help"], ["clasify"], ["classify", "--help"], ["train"]])
def test_help_and_typing_mistakes_load_nothing_heavy(arguments):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "veilml", *arguments], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"grpc", "numpy", "pandas", "rich", "sklearn"}
    assert "Usage: veilml" in run.stdout + run.stderr
    assert ("Did you mean `veilml classify`" in run.stderr) == (arguments == ["clasify"])


def test_every_command_and_export_loads(offline):
    from veilml.cli.main import COMMANDS

    for name in COMMANDS:
        assert f"veilml {name}" in offline(name, "--help").stdout
    assert all(getattr(veilml, name) for name in veilml.__all__)


def test_a_wheel_runs_the_demo_outside_the_checkout(offline, tmp_path, request):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "-o", "dist", request.config.rootpath], check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, "env"], check=True)
    (wheel,) = Path("dist").glob("*.whl")
    subprocess.run([*uv, "pip", "install", "--python", "env", "--no-deps", wheel], check=True)
    # The dependencies are borrowed. A folder added this way brings no link of its own to the checkout.
    (site,) = Path("env/lib").glob("*/site-packages")
    (site / "borrowed.pth").write_text(str(Path(np.__file__).parents[1]))
    where = subprocess.check_output(["env/bin/python", "-c", "import veilml_core as c; print(c.__file__)"])
    assert Path(where.decode()).is_relative_to(tmp_path)
    shown = subprocess.check_output(["env/bin/veilml", "demo"], text=True)
    assert "150 of 150 labels equal" in shown
    assert all(species in shown for species in ["setosa", "versicolor", "virginica"])
    assert "bob asked for 151 rows" in shown.partition("What the cloud saw")[2]


def test_a_text_model_labels_raw_messages(cli):
    spam = ["WIN a free prize now", "Free cash, call now!", "claim your prize"]
    ham = ["see you at lunch", "are you home yet?", "lunch is at noon"]
    lines = [f'"{text}",{kind}' for kind, texts in [("spam", spam), ("ham", ham)] for text in texts]
    Path("sms.csv").write_text("\n".join(["message,kind", *lines]))
    trained = cli("train", "sms.csv", "--label", "kind", "--text", "message", "--max-words", 12)
    assert "can read the vocabulary" in trained.stderr
    cli.register("owner")
    assert "vocabulary of 12 words" in cli("publish", "sms.json").stdout
    Path("new.csv").write_text('id,message\n=1+1,"a FREE prize, for you"\n007,lunch at home\n')
    result = cli("classify", "new.csv", "--token", "sms.token", "--id", "id")
    assert result.stdout == "id,kind\n'=1+1,spam\n007,ham\n"
    cli("classify", "new.csv", "--token", "sms.token", "--id", "id", "--json", "-o", "out.json")
    assert json.loads(Path("out.json").read_text()) == [
        {"id": "=1+1", "kind": "spam"},
        {"id": "007", "kind": "ham"},
    ]


def test_the_example_in_the_manual_runs(stack, request, monkeypatch):
    page = (request.config.rootpath / "docs" / "sdk.md").read_text()
    monkeypatch.setattr(veilml, "local_stack", lambda: nullcontext(stack))
    names = {}
    exec(
        page.split("```python\n")[1].split("```")[0].replace('"owner"', '"o"').replace('"user"', '"u"'), names
    )
    assert len(names["labels"]) == 150
