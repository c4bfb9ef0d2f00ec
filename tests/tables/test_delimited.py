import contextlib
import csv
import io
import os
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables.reading import numbers, table_of, texts
from veilml import InputError, Reason
from veilml.tables import open_table, text_file

COLUMNS = ["body_mass", "height", "ward"]
CLEAN = "body_mass,height,ward\n70.5,1.8,east\n1065,?,west\n"
SAVED = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'body_mass,height,ward\n"70,5","1,8",east\n1065,NA,west\n',
    "thousands": CLEAN.replace("1065", '"1,065"'),
    "continental thousands": "body_mass;height;ward\n70,5;1,8;east\n1.065;;west\n",
    "padding": ' body_mass , height , "ward" \n 70.5 , 1.8 , "east" \n1065 , , west\n',
    "empty rows": "\n" + CLEAN.replace("east\n", "east\n\n,,\n \t\n") + ",,\n",
    "title": "Patients, by ward\n\n" + CLEAN,
    "padded title": "Patients,,\nExported,today,\n,,\n" + CLEAN,
    "excel's directive": "sep=;\n" + CLEAN.replace(",", ";"),
    "names as words": CLEAN.replace("body_mass,height", "Body Mass,HEIGHT"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "another order": "ward,id,height,body_mass\neast,1,1.8,70.5\nwest,2,n/a,1.065e3\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("columns", [COLUMNS, None])
def test_every_way_of_saving_reads_alike(content, columns):
    table = table_of(content, columns=columns)
    assert numbers(table, "body_mass", "height") == [[70.5, 1.8], [1065, None]]
    assert texts(table, "ward") == ["east", "west"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("p,q\n1,2\n", "columns expected are 'a', 'b'"),
        ("1,2\n3,4\n", "--no-header"),
        ("a,b,a\n1,2,3\n", "Columns 1 and 3 .* both named 'a'"),
        ("a,b\n1,2\n3\n", "Line 3 .* lacks column 'b'"),
        ("a,b\n1,2\n3,4,5\n", "Line 3 .* '5' has no column"),
        ("a;b\n1.234;2\n", "could be 1.234 or 1234.*--decimal"),
        ('a,b\n"1,234",2\n', "could be 1234 or 1.234"),
        ('a,b\n1.234,"1,2"\n', "could be 1.234 or 1234"),
        ("a,b\n1_0,2\n", "'1_0' is not a number"),
        ("a,b\n1e999,2\n", "'1e999' is not a number"),
        ('a,b,c\n1,2,"x\n3,4,y\n5,6,"z" z\n', "quote that opens on line 2"),
        ('Title\n\na,b,c\n1,2,"x\ny"\n\n3,oops,z\n', "Line 7 .* column 'b': 'oops' is not a number"),
        ("a,b,c\n1,2,x\n3,4,é\n".encode("cp1252"), "Line 3 .* not UTF-8.*--encoding"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "xls"),
    ],
)
def test_a_fault_is_named(content, message):
    with pytest.raises(InputError, match=message):
        numbers(table_of(content, columns=["a", "b"]), "a", "b")


def test_options_settle_what_the_file_cannot():
    assert numbers(table_of("a;b\n1.234;2\n", decimal=","), "a") == [[1234]]
    assert numbers(table_of("a;b\n1.234;2\n", decimal="."), "a") == [[1.234]]
    assert numbers(table_of("a   b\n  1  2\n", separator="space"), "a", "b") == [[1, 2]]
    assert texts(table_of("a\né\n".encode("cp1252"), encoding="cp1252"), "a") == ["é"]
    with pytest.raises(InputError, match="no text encoding"):
        table_of("a\n1\n", encoding="klingon")


def test_files_without_a_header():
    assert numbers(table_of("1,5;2,5\n3;\n", columns=["p", "q"], header=False), "q") == [[2.5], [None]]
    assert numbers(table_of("1,\n", columns=["p", "q"], header=False), "p", "q") == [[1, None]]
    assert numbers(table_of("7,1,2\n", columns=["q", "p"], names="id,p,q"), "q", "p") == [[2, 1]]
    assert numbers(table_of("Title,,\n,,\n7,1,2\n", columns=["column3"] * 2, header=False), "column3") == [
        [2]
    ]
    with pytest.raises(InputError, match=r"3 unnamed columns.*--names"):
        table_of("7,1,2\n", columns=["p", "q"], header=False)
    with pytest.raises(InputError, match="numbers, not names"):
        table_of("5.1,3.5,x\n4.9,3,y\n")


def test_one_column_of_messages_may_hold_bare_commas():
    messages = ["Hi, you", "NA", "one; two, three"]
    lines = "\n".join(messages)
    assert texts(table_of("text\n" + lines, columns=["text"]), "text") == messages
    assert texts(table_of(lines, columns=["text"], header=False), "text") == messages


@given(
    rows=st.lists(st.tuples(*[st.text('ab é,;"\n\t', max_size=6)] * 2), min_size=1, max_size=30),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.integers(1, 60),
    size=st.integers(1, 7),
)
@settings(max_examples=200)
def test_cells_and_lines_survive_any_cut_into_blocks(rows, separator, quoting, block, size):
    stream, expected = io.StringIO(), []
    writer = csv.writer(stream, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerow(["p", "q"])
    for p, q in rows:
        if p.strip() or q.strip():
            expected.append((stream.getvalue().count("\n") + 1, p.strip(), q.strip()))
        writer.writerow([p, q])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_file, "BLOCK_CHARACTERS", block)
        batches = list(table_of(stream.getvalue(), columns=["p", "q"]).batches(size))
    assert [row for b in batches for row in zip(b.lines, b.texts("p"), b.texts("q"), strict=True)] == expected
    assert all(len(batch) == size for batch in batches[:-1])


@given(st.binary(max_size=40) | st.text('ab1.,;"\n\r\t \0=', max_size=40), st.booleans())
@settings(max_examples=300)
def test_any_bytes_give_rows_or_an_input_error(content, header):
    with contextlib.suppress(InputError):
        table = table_of(content, header=header)
        for batch in table.batches(2):
            assert batch.matrix(table.names).shape == (len(batch), len(table.names))


def test_long_cells_are_read_up_to_a_limit(monkeypatch):
    content = 'a,b\n1,"' + "word\n" * 60_000 + '"\n'
    assert len(texts(table_of(content), "b")[0]) == 299_999
    monkeypatch.setattr(text_file, "MAX_ROW_CHARACTERS", 1000)
    with pytest.raises(InputError) as refusal:
        texts(table_of(content), "b")
    assert refusal.value.reason is Reason.TOO_LARGE


def test_a_pipe_can_be_read_twice_at_once():
    read, write = os.pipe()
    os.write(write, b"a\n1\n2\n")
    os.close(write)
    with open(read, "rb") as pipe, open_table(pipe) as table:
        pairs = zip(table.batches(1), table.batches(1), strict=True)
        assert [one.texts("a") + two.texts("a") for one, two in pairs] == [["1", "1"], ["2", "2"]]


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(count):
        (tmp_path / "rows.csv").write_text("a,b\n" + "1.25,some words here\n" * count)
        tracemalloc.start()
        with open_table(tmp_path / "rows.csv") as table:
            assert sum(len(batch.numbers("a")) for batch in table.batches(1000)) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(30_000) * 1.2 > peak(150_000)


def test_standard_input_and_lists_need_no_heavy_package():
    program = (
        "import sys; from veilml.tables import open_table\n"
        "for rows in '-', [3], {'a': 4}:\n"
        "    print(*next(open_table(rows, columns=['a']).batches()).numbers('a'))\n"
        "print(*{'pandas', 'pyarrow', 'openpyxl', 'scipy'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", program], input="a\n2\n", capture_output=True, text=True)
    assert run.stdout.split() == ["2.0", "3.0", "4.0"]


def test_a_path_that_cannot_be_read(tmp_path):
    for path in tmp_path / "absent.csv", tmp_path:
        with pytest.raises(InputError, match="Cannot read"):
            open_table(path)


def test_large_batches_give_every_cell_back():
    cells = [f"n\0{row}" if row == 20_000 else f"{row:06}" for row in range(40_000)]
    table = table_of("id,empty\n" + ",\n".join(cells) + ",\n")
    assert texts(table, "id", 30_000) == cells
    assert texts(table, "empty", 30_000) == [""] * len(cells)
