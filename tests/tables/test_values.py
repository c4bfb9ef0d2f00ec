"""Money, percentages and dates, and the report of several bad cells."""

import datetime
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables.reading import numbers, table_of
from veilml import InputError
from veilml.tables import Batch, open_table, read_all
from veilml.tables.dates import as_iso

VECTORS = json.loads((Path(__file__).parents[1] / "vectors" / "cells.json").read_text())


@pytest.mark.parametrize("kind", ["numbers", "dates"])
def test_the_cells_that_every_client_reads_alike(kind):
    def read(cell):
        [batch] = open_table([[cell]], columns=["x"]).batches()
        try:
            [value] = getattr(batch, kind)("x").tolist()
        except InputError as error:
            return error.reason.name
        return None if np.isnan(value) else value

    assert {cell: read(cell) for cell in VECTORS[kind]} == VECTORS[kind]


@given(
    numbers=st.lists(
        st.from_regex(r"[0-9]{1,3}([,.][0-9]{1,3}){0,2}", fullmatch=True), min_size=1, max_size=3
    ),
    style=st.sampled_from(["{}", "${}", "-${}", "{}%", "-{} %", "{} €", "€{}", "EUR {}", "({})", "${} "]),
    mark=st.sampled_from([None, ".", ","]),
)
@settings(max_examples=400)
def test_the_quick_reading_of_amounts_agrees_with_the_careful_one(numbers, style, mark):
    cells = ["NA", *map(style.format, numbers)]
    [batch] = open_table({"x": cells}, decimal=mark).batches()
    if (quick := batch.quick_numbers("x")) is not None:
        careful = [batch.as_number(cell.strip()) for cell in cells]
        np.testing.assert_array_equal(quick, np.array(careful, float))


@pytest.mark.parametrize(
    ("cell", "mark"), [("$1,200.50", None), ("-1.200,50 €", ","), ("5%", None), ("1,200", ".")]
)
def test_ordinary_amounts_are_read_a_column_at_a_time(cell, mark):
    [batch] = open_table({"x": ["", cell]}, decimal=mark).batches()
    assert batch.quick_numbers("x")[1] == batch.as_number(cell)


def test_amounts_follow_the_files_decimal_mark():
    table = table_of("price;share\n1.200,50 €;12,5 %\n1.200 €;5%\n")
    assert numbers(table, "price", "share") == [[1200.5, 0.125], [1200, 0.05]]


@pytest.mark.parametrize("cells", [["$5", "€5"], ["5%", "7"], ["$5", "5%"]])
def test_a_column_has_one_unit(cells):
    with pytest.raises(InputError, match=r"Row 2 .* is not in [$%]"):
        numbers(open_table({"x": cells}), "x")


def days(table):
    return [as_iso(day) for batch in table.batches(1) for day in batch.dates("day")]


def test_any_row_of_a_column_shows_the_order_of_day_and_month():
    assert days(table_of("day\n01/02/2024\n13/02/2024\n")) == ["2024-02-01", "2024-02-13"]
    assert days(table_of("day\n01/02/2024\n02/13/2024\n")) == ["2024-01-02", "2024-02-13"]
    assert days(table_of("day\n01/02/2024\n", date_order="mdy")) == ["2024-01-02"]
    for content in "day\n01/02/2024\n", "day\n01/02/2024\n13/02/2024\n02/13/2024\n":
        with pytest.raises(InputError, match=r"Line 2 .* 2024-02-01 or 2024-01-02.*--date-order"):
            days(table_of(content))
    with pytest.raises(InputError, match="month first"):
        days(table_of("day\n13/02/2024\n", date_order="mdy"))


def test_dates_in_memory():
    cells = [datetime.date(2020, 1, 5), pd.Timestamp("2020-01-05 06:00"), np.datetime64("2020-01-05")]
    assert days(open_table({"day": cells})) == ["2020-01-05", "2020-01-05 06:00:00", "2020-01-05"]
    frame = pd.DataFrame({"day": pd.to_datetime(["2020-01-05", None] * 50)})
    [batch] = open_table(frame).batches()
    np.testing.assert_array_equal(batch.dates("day")[:2], [18266, np.nan])


def at_most_nine(batch, name):
    values = batch.numbers(name)
    if (values > 9).any():
        raise batch.error(int((values > 9).argmax()), name, "is too large")


def reported(content, size=100):
    readers = [
        partial(at_most_nine, name="b"),
        partial(at_most_nine, name="a"),
        partial(Batch.numbers, name="a"),
    ]
    with pytest.raises(InputError) as refusal:
        for batch in table_of(content).batches(size):
            read_all(batch, readers)
    return [line.split(": ")[-1].split()[0] for line in refusal.value.message.splitlines()]


@pytest.mark.parametrize("size", [1, 2, 100])
def test_the_first_bad_cells_come_in_the_files_order(size):
    assert reported("a,b\n1,1\n10,1\np,q\n1,1\n1,11\n", size) == ["'10'", "'p'", "'q'", "'11'"]
    assert reported("a,b\n" + "p,q\n" * 50, size) == ["'p'", "'q'", "'p'", "'q'", "'p'", "More"]


def test_true_is_a_flag_and_never_a_measurement():
    assert numbers(table_of("x\ntrue\n0\n"), "x") == [[1], [0]]
    with pytest.raises(InputError, match=r"Line 3 .* 'true' is not a number"):
        numbers(table_of("x\n5.1\ntrue\n"), "x")
