"""Applies each mutant of `catalogue/` to a copy of the source, and expects its tests to fail."""

import os
import pkgutil
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]
SOURCE_FOLDERS = ["core", "common", "services", "clients/python"]
MUTANTS = [
    mutant
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("catalogue"))])
    for mutant in import_module(f"tests.mutants.catalogue.{module.name}").MUTANTS
]


def test_every_mutant_applies():
    assert [m.name for m in MUTANTS if (ROOT / m.path).read_text().count(m.original) != 1] == []


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name.replace(" ", "-"))
def test_mutant_is_caught(mutant, tmp_path):
    folder = next(folder for folder in SOURCE_FOLDERS if mutant.path.startswith(folder))
    shutil.copytree(ROOT / folder, tmp_path / folder)
    source = (ROOT / mutant.path).read_text()
    (tmp_path / mutant.path).write_text(source.replace(mutant.original, mutant.broken))

    report = tmp_path / "report.xml"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "-pno:cacheprovider",
        f"--junitxml={report}",
        mutant.tests,
    ]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / folder)}
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    # A test must fail. An error in an import or a fixture would prove nothing.
    assert ElementTree.parse(report).find(".//failure") is not None, run.stdout[-2000:]
