import io
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
import scipy.sparse

from tests.tables.reading import numbers, table_of, texts
from veilml import InputError, Reason
from veilml.tables import CategoryMatcher, is_missing, open_table

ROWS = [[1, 2.5], [3, None]]
ARRAY = np.array(ROWS, dtype=float)
FRAME = pd.DataFrame({"Q": [2.5, None], "extra": ["x", None], "p": [1, 3]})
IN_MEMORY = {
    "lists": ROWS,
    "strings": [["1", " 2.5"], ["3", "?"]],
    "scalars": [(np.int64(1), np.float32(2.5)), (Decimal(3), pd.NA)],
    "generator": None,
    "dicts": [{"p": 1, "q": 2.5}, {"Q": None, "P": 3}],
    "columns": {"q": ARRAY[:, 1], "p": [1, 3]},
    "array": ARRAY,
    "masked": np.ma.array([[1, 2.5], [3, 9]], mask=[[0, 0], [0, 1]]),
    "sparse": scipy.sparse.coo_matrix(ARRAY),
    "frame": FRAME,
    "nullable frame": FRAME.convert_dtypes(),
    "unnamed frame": pd.DataFrame(ARRAY),
    "arrow": pyarrow.Table.from_pandas(FRAME),
}


@pytest.mark.parametrize("kind", IN_MEMORY)
def test_rows_in_memory(kind):
    rows = iter(ROWS) if kind == "generator" else IN_MEMORY[kind]
    assert numbers(open_table(rows, columns=["p", "q"]), "p", "q") == ROWS


@pytest.mark.parametrize("frame", [FRAME, FRAME.convert_dtypes(), FRAME.astype("category")])
def test_a_large_frame_reads_as_a_small_one(frame):
    table = open_table(pd.concat([frame] * 100))
    assert numbers(table, "p", "q") == ROWS * 100
    assert texts(table, "extra", 7) == ["x", ""] * 100


@pytest.mark.parametrize("row", [[1, 2.5], ARRAY[0], {"q": 2.5, "p": 1}, FRAME.iloc[0], FRAME.iloc[:1]])
def test_one_row(row):
    [batch] = open_table(row, columns=["p", "q"]).batches()
    assert batch.cells(["p", "q"]) == [(1, 2.5)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2], [3]], "Row 2 .* 2 cells"),
        ([[1, 2, 3]], "3 unnamed columns"),
        ([{"p": 1, "q": 2}, {"p": 1}], "no column 'q' in row 2"),
        (np.array([[1, 2], [3, np.inf]]), "Row 2 .* 'q': inf is not a number"),
        ([[1, 10**400]], "is not a number"),
        ([[1, [2]]], "is not a number"),
        (np.zeros((1, 2, 2)), "2 dimensions"),
        (None, "Cannot read rows"),
    ],
)
def test_bad_rows_in_memory(rows, message):
    with pytest.raises(InputError, match=message):
        numbers(open_table(rows, columns=["p", "q"]), "p", "q")


def test_distinct_cells_are_plain():
    [batch] = open_table([" a", "a", np.nan, None, np.int64(2), float("nan")], columns=["c"]).batches()
    values, codes = batch.distinct("c")
    assert (values, codes.tolist()) == (["a", None, 2], [0, 0, 1, 1, 2, 1])


def test_extra_spellings_of_missing():
    [batch] = table_of("a\n-999.0\nnone\n1\n").batches()
    assert np.isnan(batch.numbers("a", missing=[-999, "None"])).tolist() == [True, True, False]


def test_categories_match_exactly_first_and_loosely_only_if_unambiguous():
    match = CategoryMatcher(["C_M", "C_m", "Café", 1, "NA", "2", "false"])
    cells = ["C_m", "c_m", "CAFE\u0301", "1.0", "NA", 2.0, False, "?", None, "green"]
    assert list(map(match, cells)) == [1, None, 2, 3, 4, 5, 6, None, None, None]
    assert list(map(is_missing, ["?", "", np.nan, "None", "Na", 0])) == [True] * 3 + [False] * 3


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def test_a_workbook_gives_the_sheet_with_the_columns():
    book = workbook(Notes=[["Read me"]], Data=[["Title"], [], ["id", "P", "q"], [7, 1, "2,5"], [], [12, 3]])
    book["Data"]["A4"].number_format = "0000"
    table = table_of(saved(book), columns=["p", "q"])
    assert numbers(table, "p", "q") == ROWS
    assert texts(table, "id") == ["0007", "12"]
    assert next(table.batches()).lines.tolist() == [4, 6]


def test_a_long_sheet_is_read_to_its_end():
    table = table_of(saved(workbook(Data=[["p"], *([n] for n in range(1100))])))
    assert texts(table, "p") == texts(table, "p", 7) == list(map(str, range(1100)))


def test_of_two_fitting_sheets_one_must_be_named():
    content = saved(workbook(May=[["p"], [1]], June=[["p"], [2]]))
    with pytest.raises(InputError, match="--sheet"):
        table_of(content, columns=["p"])
    assert texts(table_of(content, sheet="june"), "p") == texts(table_of(content, sheet=2), "p") == ["2"]


def repacked(content, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))
    return file.getvalue()


def test_a_formula_gives_its_result_and_never_a_missing_value():
    content = saved(workbook(Data=[["p", "q"], [1, "=A2+1"]]))
    with pytest.raises(InputError, match=r"Row 2 .* never calculated"):
        numbers(table_of(content), "q")
    calculated = repacked(content, lambda xml: xml.replace(b"</f>", b"</f><v>2</v>"))
    assert numbers(table_of(calculated), "q") == [[2]]


def test_hostile_workbooks_are_refused():
    content = saved(workbook(Data=[["p"], [1]]))
    with pytest.raises(InputError) as refusal:
        table_of(repacked(content, lambda xml: xml + b" " * 20_000_000))
    assert refusal.value.reason is Reason.TOO_LARGE
    for damaged in content[:500], repacked(content, lambda xml: b'<!DOCTYPE x [<!ENTITY a "b">]>' + xml):
        with pytest.raises(InputError, match="damaged"):
            table_of(damaged)


def test_parquet_batches_are_full_across_row_groups():
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pandas(pd.concat([FRAME] * 10)), file, row_group_size=3)
    table = table_of(file.getvalue(), columns=["p", "q"])
    assert numbers(table, "p", "q") == ROWS * 10
    assert texts(table, "extra") == ["x", ""] * 10
    assert [batch.lines for batch in table.batches(8)] == [range(1, 9), range(9, 17), range(17, 21)]
    with pytest.raises(InputError, match="damaged"):
        table_of(file.getvalue()[:-20])
