import pytest

from tests.vectors import layers

CASES = [
    pytest.param(layer, case, id=f"{layer.__name__}: {case['name']}")
    for layer in layers.LAYERS
    for case in layers.cases(layer)
]


@pytest.mark.parametrize(("layer", "case"), CASES)
def test_the_user_follows_the_vectors(layer, case):
    assert layers.solved(layer, case) == case


def test_the_runner_gives_the_vectors_replies():
    for case in layers.cases(layers.calls):
        if "output" in case:
            inputs = dict(case["input"])
            replies = {name: inputs.pop(name) for name in ("tables", "gates", "decoding")}
            assert layers.runners_replies(**inputs) == replies
