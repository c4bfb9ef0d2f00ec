import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from benchmarks import problems

ROOT = Path(__file__).parents[2]
PASSWORD = "a long password"


@pytest.fixture(scope="module", autouse=True)
def catalogue(stack):
    model = problems.categorical(3, [4], 1).model
    stack.register("carol", PASSWORD).publish(model, name="fruit", description="Three kinds")


def test_the_go_program(stack, tmp_path):
    shutil.copytree(ROOT / "clients/go", tmp_path / "src/veilml")
    debian = os.environ | {
        "GO111MODULE": "off",
        "CGO_ENABLED": "0",
        "GOPATH": f"{tmp_path}:/usr/share/gocode",
    }
    subprocess.run(["/usr/bin/go", "build", "veilml/cmd/catalogue"], cwd=tmp_path, env=debian, check=True)
    command = [tmp_path / "catalogue", "-server", stack.address, "-ca", stack.ca_file, "-account", "carol"]

    lines = subprocess.check_output(command, env={"VEILML_PASSWORD": PASSWORD}, text=True).splitlines()
    assert lines[0] == "health: SERVING"
    assert 'carol/fruit\tversion 1\t3 classes\t"Three kinds"' in lines

    refused = subprocess.run(command, env={"VEILML_PASSWORD": "a wrong one"}, text=True, capture_output=True)
    assert refused.returncode == 1
    assert refused.stderr.startswith("WRONG_PASSWORD: ")


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
def test_the_grpcurl_commands_in_the_docs(stack):
    section = (ROOT / "docs/clients.md").read_text().partition("## grpcurl")[2]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    environment = os.environ | {"VEILML_SERVER": stack.address, "VEILML_CA_FILE": str(stack.ca_file)}
    output = subprocess.check_output(["bash", "-euc", script], env=environment, text=True)
    for expected in ["veilml.v1.ModelStoreService\n", "rpc Login", "SERVING", '"name": "fruit"']:
        assert expected in output
