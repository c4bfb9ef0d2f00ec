import re
from pathlib import Path

import numpy as np


def test_the_tutorial_ends_with_the_pipelines_own_bands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, notebook = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(), {}
    try:
        for block in re.findall("```python\n(.*?)```", page, re.S):
            exec(block, notebook)
    finally:
        if "running" in notebook:
            notebook["running"].close()
    risks = notebook["pipeline"].predict_proba(notebook["patients"][:20])[:, 1]
    expected = np.array(["low", "medium", "high"])[np.digitize(risks, [0.05, 0.2])]
    assert list(notebook["bands"]) == list(expected) and len(set(expected)) == 3
    assert notebook["preview"].agreement.disagreements == 0 and notebook["preview"].extraction_rows > 100
