import csv
import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from veilml.tables import CsvWriter


def written(header, *columns, stream=io.StringIO):
    output = stream()
    CsvWriter(output, header).write(*columns)
    return output.getvalue()


def test_ids_and_plain_numbers_stay_as_they_are():
    assert written(["id", "class"], ["007", "-1.5e3"], np.array([-1, 1])) == "id,class\n007,-1\n-1.5e3,1\n"


def test_no_cell_is_a_formula():
    cells = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =A1", "a;=1", ""]
    expected = ["'=h", "'=1+1", "'+cmd", "'-2+3", "'@SUM(A1)", "' =A1", '"a;=1"', '""']
    assert written(["=h"], cells).splitlines() == expected


def test_a_terminal_gets_no_control_characters():
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    assert written(["c"], ["\x1b[2J"], stream=Terminal) == "c\n\\x1b[2J\n"


@given(st.lists(st.text('a1é ,;"\n', max_size=5), min_size=1))
def test_a_csv_reader_gets_the_cells_back(cells):
    rows = list(csv.reader(io.StringIO(written(["p", "q"], cells, cells))))
    assert rows[1:] == [[cell, cell] for cell in cells]
