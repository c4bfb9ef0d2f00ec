"""The tutorial, and a short form of `python -m benchmarks.cluster_quality`."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import veilml
from benchmarks.cluster_quality import penguins_ratios, tree_scores

TUTORIAL = Path(__file__).parents[2] / "docs" / "clustering-tutorial.md"


def test_the_tutorial_finds_the_species(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        veilml, "local_pair", lambda: SimpleNamespace(register=pair.register, close=lambda: None)
    )
    names = {}
    with pytest.warns(UserWarning, match="shows each cluster's size"):
        exec("\n".join(re.findall(r"```python\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)), names)
    species = np.concatenate([names[island].species for island in names["files"]])
    assert adjusted_rand_score(species, np.concatenate(list(names["labels"].values()))) > 0.5
    assert Path("tree.png").exists() and Path("biscoe.png").exists()


def test_a_default_job_on_penguins_is_near_the_best(alice):
    assert 0.999 < max(penguins_ratios([alice], 1)) < 1.01


def test_a_default_hierarchy_finds_heptas_clusters(shared, alice, bob):
    ours, plain, k, suggested = tree_scores([alice, bob], shared / "data", "hepta")
    assert ours >= plain - 0.03 and suggested == k
