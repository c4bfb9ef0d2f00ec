"""Files beyond plain CSV, and what tools leave in them."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow
import pytest

from tests.tables.reading import numbers, table_of, texts
from tests.tables.test_sources import repacked, saved, workbook
from veilml import InputError, Reason
from veilml.tables import CsvWriter, formats, open_table, with_gaps

CSV = b"p,q\n1,2.5\n3,\n"
JSON_LINES = b'{"p": 1, "q": 2.5}\r\n\r\n{"p": 3}'
ROWS = [[1, 2.5], [3, None]]


def zipped(*contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"rows{number}", content)
    return file.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress, zipped])
@pytest.mark.parametrize("content", [CSV, JSON_LINES])
def test_compressed_files_and_json_lines(pack, content):
    assert numbers(table_of(pack(content), columns=["p", "q"]), "p", "q") == ROWS


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_a_compressed_file_must_be_whole_and_of_a_sane_size(pack, monkeypatch):
    with pytest.raises(InputError, match="cut short"):
        table_of(pack(CSV)[:-8])
    monkeypatch.setattr(formats, "FREELY_UNPACKED_BYTES", 0)
    with pytest.raises(InputError) as refusal:
        table_of(pack(b"1\n" * 200_000))
    assert refusal.value.reason is Reason.TOO_LARGE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"% Iris\n%\n\n@RELATION iris\n@ATTRIBUTE p REAL\n", "ARFF"),
        (pickle.dumps({"p": 1}), "pickle"),
        (gzip.compress(pickle.dumps({"p": 1})), "pickle"),
        (b"\x08\x08\x12\x08skl2onnx", "ONNX"),
        (b"\x89PNG\r\n\x1a\n", "picture"),
        (b"\xff\xd8\xff\xe0", "picture"),
        (tarfile.TarInfo("rows.csv").tobuf(), "tar archive"),
        (b'<?xml version="1.0"?><PMML/>', "PMML"),
        (b'[{"p": 1}]', "JSON document"),
        (zipped(CSV, CSV), "holds 2 files"),
        (b'{"p": 1}\n[2]\n', "Line 2 .* not a JSON object"),
        (b'{"p": 1}\n{"P": 2}\n', "Line 2 .* key 'P'"),
        (b"x y z\n1 2\n3 4 5 6\n", "--separator space"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(content, message):
    with pytest.raises(InputError, match=message):
        numbers(table_of(content, columns=["p"]), "p")


def test_runs_of_spaces_separate_columns():
    rows = "2 1  530101 38.50 ? \n 1 1 534817   39.2 88\n"
    assert numbers(table_of(rows, header=False), "column4", "column5") == [[38.5, None], [39.2, 88]]
    assert numbers(table_of("a b c d e\n" + rows, columns=["e", "a"]), "a") == [[2], [1]]
    assert texts(table_of("see you\nat noon\n", columns=["text"], header=False), "text") == [
        "see you",
        "at noon",
    ]


def test_a_name_matches_without_its_spaces_if_only_one_column_fits():
    table = table_of("Title\n\nsepallength,PetalWidthCm\n1,2\n", columns=["sepal length", "petal width (cm)"])
    assert numbers(table, "sepal length", "petal width (cm)") == [[1, 2]]
    with pytest.raises(InputError, match="Columns 1 and 2"):
        table_of("ab c,a bc\n1,2\n", columns=["abc"])
    with pytest.raises(InputError, match="no column 'x1_2'"):
        table_of("x12,y\n1,2\n", columns=["x1_2", "y"])


def test_an_unnamed_stored_index_is_no_column():
    frame = pd.DataFrame({"p": [1, 3, 5]}, index=[7, 2, 4])
    assert table_of(frame.to_parquet()).names == open_table(pyarrow.table(frame)).names == ("p",)
    assert table_of(frame.rename_axis("id").to_parquet()).names == ("p", "id")


@pytest.mark.parametrize("codes", [[3, 0, 3, 1, 1], [0, 0], [-1, 2, 2], [127, 5, 127], [*range(127, -1, -1)]])
@pytest.mark.parametrize("dtype", ["int8", "int64", ">i4"])
def test_an_arrays_distinct_codes_lead_back_to_its_cells(codes, dtype):
    [batch] = open_table(np.array([codes, codes], dtype).T, columns=["p", "q"]).batches()
    values, places = batch.distinct("p")
    assert values == sorted(set(codes))
    assert [values[place] for place in places] == codes


def test_a_placeholder_for_a_formulas_result_is_never_read():
    content = saved(workbook(Data=[["p", "q"], [1, "=A2*2"]]))
    placeholder = repacked(content, lambda xml: xml.replace(b"</f>", b"</f><v>0</v>"))
    [batch] = table_of(placeholder).batches()
    for read in batch.numbers, batch.texts, batch.distinct:
        with pytest.raises(InputError, match="cell B2 is a formula that was never calculated"):
            read("q")
    assert (batch.numbers("p").tolist(), batch.copied("q")) == ([1], ["=A2*2"])

    book = workbook(Data=[["p", "q"], [0, "=A2*2"]])
    book.calculation.fullCalcOnLoad = None
    calculated = repacked(saved(book), lambda xml: xml.replace(b"</f>", b"</f><v>0</v>"))
    assert numbers(table_of(calculated), "q") == [[0]]


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        (0.15, "0%", "15%"),
        (0.1525, "0.0%", "15.25%"),
        (15, '0"%"', "15%"),
        (-1200.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "-$1,200.50"),
        (3, "#,##0.00\\ [$€-407]", "3.00 €"),
        (2, "0.00", "2.00"),
    ],
)
def test_a_sheets_number_is_copied_as_it_is_shown(value, form, shown):
    book = workbook(Data=[["p", "id"], [value, 1234]])
    book["Data"]["A2"].number_format, book["Data"]["B2"].number_format = form, "000\\-0000"
    [batch] = table_of(saved(book)).batches()
    assert (batch.numbers("p").tolist(), batch.copied("p")) == ([value], [shown])
    assert batch.copied("id") == ["000-1234"]


@pytest.mark.parametrize("size", [1, 2, 10])
def test_results_keep_the_place_of_empty_rows(size):
    table = table_of("p,q\n,\n1,2\n\n3,4\n,\n , \n5,6\n,\n")
    writer = CsvWriter(written := io.StringIO(), ["p"])
    for batch in table.batches(size):
        for part in batch.part(0, 1), batch.part(1, len(batch)):
            writer.write(part.texts("p"), gaps=part.gaps)
    assert written.getvalue() == 'p\n""\n1\n\n3\n""\n""\n5\n'
    assert with_gaps([1, 3, 5], table.gaps()) == [None, 1, 3, None, None, 5]
    sheet = table_of(saved(workbook(Data=[["Title"], [], ["p", "q"], [1, 2], [], [], [3, 4]])))
    assert with_gaps([1, 3], sheet.gaps()) == [1, None, None, 3]


def test_a_row_of_totals_is_not_taken_for_data():
    rows = "kind,p\npartial,1.5\nnone,2\n"
    with pytest.raises(InputError, match=r"Line 4 .* row of totals"):
        numbers(table_of(rows + "Total,3.5\n"), "p")
    assert numbers(table_of(rows + "total,3\n"), "p") == [[1.5], [2], [3]]
