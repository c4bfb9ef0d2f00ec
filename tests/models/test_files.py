"""Model files and schemas come from other people: they are read exactly, or refused with an InputError."""

import contextlib
import copy
import json
import re
import shutil
import subprocess
import tracemalloc
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models import documents
from veilml.importers import load_model, loading
from veilml.importers.pmml.reader import parse as parse_pmml
from veilml.model import Model, json_format
from veilml.schema import Schema
from veilml.tables import open_table
from veilml_core.errors import InputError, Reason

SPECIFICATION = json.loads(files("veilml.model").joinpath("model.schema.json").read_text())
TWO_LINES = [[0.2, 0.6], [0.8, 0.4]]
EVERY_KIND = {
    "format": "veilml-model",
    "version": 1.0,
    "classes": ["a", "b"],
    "priors": [1, 3],
    "features": [
        {
            "kind": "category",
            "column": "c",
            "values": ["é"],
            "other": True,
            "probabilities": [[0, 1], [1, 1]],
        },
        {
            "kind": "bins",
            "formula": ["ln", "x"],
            "edges": [0],
            "probabilities": TWO_LINES,
            "if_missing": [1, 2],
        },
        {"kind": "gaussian", "column": "x", "mean": [0, 1], "variance": [1, 2], "range": [-9, 9]},
        {"kind": "gaussian", "column": "x", "mean": [0, 1], "variance": [1, 2], "floor": 0.01},
        {"kind": "poisson", "column": "n", "mean": [1, 2], "missing_values": [-1]},
        {"kind": "counts", "columns": ["n", "x"], "limit": 9, "fractional": True, "probabilities": TWO_LINES},
        {"kind": "flags", "columns": ["n"], "log_probabilities": [[-1, None]], "if_absent": [[0.5, 1]]},
        {
            "kind": "text",
            "column": "t",
            "vocabulary": ["hi", "hi you"],
            "ngrams": 2,
            "probabilities": TWO_LINES,
        },
    ],
}
ROWS = [{"c": c, "x": 1.5, "n": n, "t": "Hi you"} for c in "éz" for n in (0, 2)]
ODD = st.sampled_from(
    [None, True, -1, 0, 0.5, 1e308, 1e-308, 10**400, "", "x", "if", [], [[]], [1], ["x"], {}]
)


def parse(content):
    return Model(**json_format.parse(json.dumps(content).encode(), "model.json"))


def damage(content, data):
    """Replace or remove one part of a JSON document."""
    holder = content = copy.deepcopy(content)
    key = "features"
    if data.draw(st.integers(0, 4)) == 0:
        key = data.draw(st.sampled_from(list(content)))
    depth = data.draw(st.sampled_from([2, 3, 2, 4, 1, 0]))
    while depth and isinstance(holder[key], dict | list) and holder[key]:
        holder, depth = holder[key], depth - 1
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
    if data.draw(st.integers(0, 5)) == 0:
        del holder[key]
    else:
        holder[key] = data.draw(ODD)
    return content


def test_every_kind_survives_saving_and_fits_the_published_specification(path, tmp_path):
    model = parse(EVERY_KIND)
    model.save(tmp_path / "model.json")
    for content in (EVERY_KIND, json.loads((tmp_path / "model.json").read_text())):
        jsonschema.validate(content, SPECIFICATION)
    again = load_model(tmp_path / "model.json")
    assert json_format.dumps(again) == json_format.dumps(model)
    assert list(path(again).predict(ROWS)) == ["b", "b", "b", "a"]
    assert (tmp_path / "model.json").stat().st_mode & 0o077 == 0


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_the_documented_example_writes_a_model(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "model-format.md").read_text()
    subprocess.run(["node", "-e", re.search("```js\n(.*?)```", page, re.S)[1]], cwd=tmp_path, check=True)
    jsonschema.validate(json.loads((tmp_path / "fruit.json").read_text()), SPECIFICATION)
    labels = load_model(tmp_path / "fruit.json").encode().predict([[140, "red"], [55, "blue"]])
    assert list(labels) == ["apple", "plum"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    pmml = documents.document(documents.category("év"), documents.pairs("x", {"é": (1, 9), "v": (9, 1)}))
    pmml = pmml.replace("UTF-8", encoding.removesuffix("-sig"))
    for text, rows in [(json.dumps(EVERY_KIND, ensure_ascii=False, indent=1), ROWS[:1]), (pmml, [["é"]])]:
        (tmp_path / "model").write_text(text, encoding=encoding, newline="\r\n")
        assert list(load_model(tmp_path / "model").predict(rows)) == ["b"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"version": 3}, "version 3"),
        ({"format": "other"}, "veilml-model"),
        ({"prior": [1, 1]}, "'prior'"),
        ({"priors": [1, 2, 3]}, "2 numbers"),
        ({"priors": [1, -1]}, "negative"),
        ({"priors": [1, float("nan")]}, "finite"),
        ({"classes": ["a", "a"]}, "twice"),
        ({"columns": ["c"]}, "'x'"),
        ({"features": [{"kind": "tree"}]}, r"features\[0\].*kind"),
    ],
)
def test_a_mistake_in_a_model_file_is_named(change, named):
    with pytest.raises(InputError, match=named):
        parse(EVERY_KIND | change)


@pytest.mark.filterwarnings("error")
@settings(max_examples=300)
@given(data=st.data())
def test_a_damaged_model_file_works_or_is_an_input_error(data):
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(InputError):
        patch.setattr("veilml.model.scoring._DRAWN_ROWS", range(32, 33))
        assert len(parse(damage(EVERY_KIND, data)).encode().predict(ROWS)) == len(ROWS)


SCHEMA = json.loads(parse(EVERY_KIND).schema.to_json())


@pytest.mark.filterwarnings("error")
@settings(max_examples=300)
@given(st.data())
def test_a_damaged_schema_encodes_within_its_shape_or_is_an_input_error(data):
    with contextlib.suppress(InputError):
        schema = Schema.from_json(json.dumps(damage(SCHEMA, data)).encode())
        assert schema.describe() and schema.inputs
        rows = schema.encode(next(iter(open_table(ROWS, columns=schema.columns).batches(9))))
        assert (rows.choices < schema.shape.choices).all()
        assert (rows.dense_numbers < [1 << bits for bits in schema.shape.numbers]).all()


PMML = documents.document(
    documents.number(inner='<Interval closure="openOpen" leftMargin="0"/>') + documents.category("uv", "c"),
    documents.densities("d", (0, 1), (2, 1))
    + documents.pairs("c", {"u": (1, 2)})
    + documents.densities("x", 1, 2),
    mining='invalidValueTreatment="asMissing"',
    local=documents.derived('<Apply function="*"><FieldRef field="x"/><Constant>2</Constant></Apply>'),
)
PMML_PARTS = re.split(r'((?<==")[^"]*|(?<=t>)2|<\w+ [^>]*/>)', PMML)


@pytest.mark.filterwarnings("error")
@settings(max_examples=300)
@given(
    st.integers(0, len(PMML_PARTS) // 2 - 1), st.sampled_from(["", "0", "-1", "1e308", "NaN", "x", "c", "d"])
)
def test_damaged_pmml_works_or_is_an_input_error(place, replacement):
    text = "".join([*PMML_PARTS[: 2 * place + 1], replacement, *PMML_PARTS[2 * place + 2 :]])
    with contextlib.suppress(InputError):
        assert len(parse_pmml(text.encode(), "model.pmml").predict({"x": 1, "c": "u"})) == 1


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (f'<!DOCTYPE PMML [<!ENTITY e0 "ha">{ENTITIES}]><PMML version="4.4">&e9;</PMML>', "DOCTYPE"),
        ("<PMML>" + "<a>" * 300_000, "nested"),
        ('{"features":' + "[" * 900_000, "nested"),
        ("", "empty"),
        ("a,b\n1,2\n", "veilml train"),
    ],
    ids=["entities", "deep XML", "deep JSON", "empty", "a table"],
)
def test_hostile_and_mistaken_files_are_refused_in_little_memory(tmp_path, content, named):
    (tmp_path / "model").write_text(content)
    assert refusal(tmp_path / "model", named) < 8 << 20


@pytest.mark.parametrize(("start", "limit"), [(b"{", loading.MAX_JSON_BYTES), (b"<", loading.MAX_PMML_BYTES)])
def test_a_file_past_the_limit_is_not_read(tmp_path, start, limit):
    with open(tmp_path / "model", "wb") as file:
        file.write(start)
        file.truncate(limit + 1)
    assert refusal(tmp_path / "model", f"larger than {limit >> 20} MiB") < 1 << 20


def refusal(file, named):
    """The most memory that it took to refuse the file."""
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=named):
            load_model(file)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_newer_schema_is_refused():
    with pytest.raises(InputError) as raised:
        Schema.from_json(json.dumps(SCHEMA | {"version": 3}).encode())
    assert raised.value.reason is Reason.UNSUPPORTED_VERSION
