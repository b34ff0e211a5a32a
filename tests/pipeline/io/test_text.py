import gzip
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io import named
from sparsesweep.pipeline.io.matrix import NamedMatrix, read_matrix, read_targets
from sparsesweep.pipeline.io.text import table

VALUES = [[1.5, 2000.25, -3], [0.25, 5, 6], [7, -8.5, 9]]
BODY = "1.5,2000.25,-3\n0.25,5,6\n7,-8.5,9\n"
TABLE = "a,b,c\n" + BODY
EUROPEAN = TABLE.replace(",", ";").replace(".", ",")


@pytest.fixture(params=["row by row", "arrow"])
def either_parser(request, monkeypatch):
    monkeypatch.setattr(table, "ARROW_BYTES", 0 if request.param == "arrow" else 10**9)


@pytest.fixture
def saved(tmp_path, either_parser):
    def save(text, name="A.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


NAMED = {
    "plain": TABLE,
    "bom and crlf": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "old mac": TABLE.replace("\n", "\r"),
    "tabs": TABLE.replace(",", "\t"),
    "bars": TABLE.replace(",", "|"),
    "aligned": TABLE.replace(",", "   "),
    "spaces after commas": TABLE.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "decimal commas and spaces": EUROPEAN.replace(";", " "),
    "quoted decimal commas": 'a,b,c\n"1,5","2000,25",-3\n"0,25",5,6\n7,"-8,5",9\n',
    "thousands commas": TABLE.replace("2000.25", '"2,000.25"'),
    "thousands points": EUROPEAN.replace("2000", "2.000"),
    "thousands spaces": EUROPEAN.replace("2000", "2\u00a0000"),
    "typographic minus": TABLE.replace("-", "−"),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": "Results for 2024,,\n,,\n" + TABLE,
    "export details": "Exported,2024-01-02\nRows,3\n\n" + TABLE,
    "comments": "# made by a, b, c and d\n" + TABLE + "# end\n",
    "empty rows": "\n" + TABLE.replace("6\n", "6\n,,\n  \n\n") + ",,\n",
    "trailing separators": TABLE.replace("\n", ",\n"),
    "table at B3": "Title,,,\n,,,\n" + "".join(f",{line}\n" for line in TABLE.split()),
    "savetxt": "# a,b,c\n" + BODY,
    "savetxt with spaces": "# " + TABLE.replace(",", " "),
    "R write.csv": '"","a","b","c"\n"1",1.5,2000.25,-3\n"2",0.25,5,6\n"3",7,-8.5,9\n',
    "R write.csv2": '"";"a";"b";"c"\n"1";1,5;2000,25;-3\n"2";0,25;5;6\n"3";7;-8,5;9\n',
    "R write.table": '"a" "b" "c"\n"1" 1.5 2000.25 -3\n"2" 0.25 5 6\n"3" 7 -8.5 9\n',
    "named labels": "gene,a,b,c\nx 1,1.5,2000.25,-3\n#2,0.25,5,6\nz,7,-8.5,9\n",
}


@pytest.mark.parametrize("text", NAMED.values(), ids=NAMED)
def test_every_spelling_gives_the_same_matrix(saved, text):
    matrix = read_matrix(saved(text))
    assert_array_equal(matrix.values, VALUES)
    assert matrix.columns == ("a", "b", "c")


@pytest.mark.parametrize("above", ["", "A title\n", "Title,,\n\n", "# one two\n"])
def test_a_table_without_a_header_keeps_its_first_row(saved, above):
    matrix = read_matrix(saved(above + BODY))
    assert_array_equal(matrix.values, VALUES)
    assert matrix.columns is None


@pytest.mark.parametrize("seed", range(150))
def test_what_pandas_writes_is_read_exactly_or_asked_about(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(table, "ARROW_BYTES", seed % 2 * 10**9)
    rng = np.random.default_rng(seed)
    n, d = rng.integers(3, 30), rng.choice([1, 2, 3, 12])
    values = [rng.standard_normal((n, d)) * 10.0 ** rng.integers(-9, 9), rng.poisson(1, (n, d))]
    frame = pd.DataFrame(values[rng.integers(2)])
    if rng.integers(2):
        frame.columns = [f"x, {j}" for j in range(d)]
    if rng.integers(2):
        frame.index = [f"row {i}" for i in range(n)]
    sep, decimal = [",.", ";,", ";.", "\t.", "\t,", " ."][rng.integers(6)]
    options = {"header": bool(rng.integers(2)), "index": bool(rng.integers(2)), "decimal": decimal}
    frame.to_csv(tmp_path / "A.csv", sep=sep, **options)
    assert_array_equal(read_matrix(tmp_path / "A.csv", **options).values, frame)
    try:
        found = read_matrix(tmp_path / "A.csv").values
    except InputError as error:
        found = str(error)
    assert "; set `" in found if isinstance(found, str) else np.array_equal(found, frame)


@pytest.mark.parametrize("index", [True, False])
def test_the_numbered_header_of_pandas_is_not_data(tmp_path, index):
    pd.DataFrame(VALUES, dtype=float).to_csv(tmp_path / "A.csv", index=index)
    assert_array_equal(read_matrix(tmp_path / "A.csv").values, VALUES)


def test_whatever_is_left_out_is_reported(saved):
    matrix = read_matrix(saved("Title\n,a\nr,1.5\n\ns,2.5\n\n"))
    assert matrix.rows == ("r", "s")
    assert matrix.notes == (
        "title on line 1",
        "column names on line 2",
        "row labels in column 1",
        "no data on line 4",
    )


def test_truth_values_are_ones_and_zeros(saved):
    assert_array_equal(read_matrix(saved("a,b\nTrue,2.5\nFALSE,1\n")).values, [[1, 2.5], [0, 1]])


@pytest.mark.parametrize(
    ("text", "option", "readings"),
    [
        ("0,1,2\n5,3,4\n", "header", {True: [[5, 3, 4]], False: [[0, 1, 2], [5, 3, 4]]}),
        ("name,2019,2020\nr,5,3\n", "header", {True: [[5, 3]]}),
        ("a,b,7\n1,5,3\n", "header", {True: [[1, 5, 3]]}),
        ("1.5,2,3,4,5,6,7,8\n" + "1," * 7 + "1\n", "header", {True: [[1] * 8]}),
        ("t,a\n1,5\n2,3\n3,4\n", "index", {True: [[5], [3], [4]], False: [[1, 5], [2, 3], [3, 4]]}),
        ("id,a\n71,5\n12,3\n", "index", {True: [[5], [3]], False: [[71, 5], [12, 3]]}),
        ("sex,a\nf,5\nm,3\nf,4\n", "index", {True: [[5], [3], [4]]}),
        ("1,5\n-2,25\n", "decimal", {",": [[1.5], [-2.25]], ".": [[1, 5], [-2, 25]]}),
        ("1 234,5\n2,5\n3,5\n", "decimal", {",": [[1234.5], [2.5], [3.5]]}),
        ("2,7\n" + "0.5,1.5\n" * 3, "header", {True: [[0.5, 1.5]] * 3}),
        ("".join(f"{7 * i % 10},0.5\n" for i in range(10)), "index", {True: [[0.5]] * 10}),
        ("y\nabout 1\n2.5\n", "skip", {2: [[2.5]]}),
        ("y\n1,5\n3\n", "decimal", {",": [[1.5], [3]]}),
        ("a\tb\n1,234\t5\n", "decimal", {",": [[1.234, 5]], ".": [[1234, 5]]}),
        ("a;b\n1.234;5\n", "decimal", {",": [[1234, 5]], ".": [[1.234, 5]]}),
        ("a;b\n1.234;5,5\n", "decimal", {",": [[1234, 5.5]]}),
        ("a,b,c\nkg,m,s\n" + BODY, "skip", {1: VALUES, 2: VALUES}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(saved, text, option, readings):
    with pytest.raises(InputError, match=f"A.csv: (line|column) .*set `{option}`"):
        read_matrix(saved(text))
    for choice, expected in readings.items():
        assert_array_equal(read_matrix(saved(text), **{option: choice}).values, expected)


@pytest.mark.parametrize("cell", ["", "NA", "nan", "inf", "1e999", "#DIV/0!", "abc", "5%", "1_0"])
@pytest.mark.parametrize("header", ["", "a,b,c\n"])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (0, 1), (0, 2), (1, 0), (2, 2)])
def test_a_bad_cell_is_never_read_or_dropped(saved, cell, header, row, column):
    cells = [line.split(",") for line in BODY.split()]
    cells[row][column] = cell
    line = row + 1 + bool(header)
    with pytest.raises(InputError, match=f"line {line}, column {column + 1}"):
        read_matrix(saved(header + "\n".join(map(",".join, cells))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b,c\n", "no rows of numbers"),
        (TABLE + "1,2\n", "line 5.* columns 1–2"),
        (TABLE + "1,2,3,4\n", "line 5.* columns 1–4"),
        (TABLE + "Source: a survey\n", "line 5 .'Source"),
        (TABLE + TABLE, "line 5, column 1"),
        ("a,b,c\nNA,NA,NA\n" + BODY, "line 2, column 1"),
        ("a,b,c,d\n" + BODY.replace("\n", ",\n"), r"line 2, column 4 \('d'\) is empty"),
        ("gene,a,b\nr,,2\ns,3,4\nt,5,6\n", r"line 2, column 2 \('a'\) is empty"),
        ("a,,c\n" + BODY, "line 1 .*column 2 is empty"),
        ("a;b\n1.5;2,5\n", "line 2, column 2 .*decimal mark"),
        ('y\n1.5\n""\n2.5\n', "line 3 is an empty cell"),
        ("1.O\n1.5\n2.5\n", "line 1"),
        (",a\nr,1\ns,2\nTotal,3\n", "last row .*summary"),
        (",Unnamed: 0,a\n0,0,1.5\n1,1,2.5\n", "column 2 .*labels"),
        (",index,a\n0,748,1.5\n1,152,2.5\n", "column 2 .*labels"),
        ("a,sample_id\n1.5,748\n2.5,152\n", "column 2 .*labels"),
        ("patient,a\n" + "".join(f"{k**3},0.5\n" for k in range(10)), "column 1 .*`index`"),
        (TABLE.encode("utf-16-le"), "not text in UTF-8"),
        ("day,rain\nmon,0.5\ntue,T\nwed,T\n", "line 3, column 2 .*'T'"),
        ("row.names,a,b\n3,0.5,7\n9,1.5,7\n", "column 1 .*`index`"),
        ("case,a,b\n" + "".join(f"{k**3},0.5,7\n" for k in range(10)), "column 1 .*`index`"),
    ],
)
def test_a_faulty_file_gets_its_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_matrix(saved(text))


def test_a_fault_far_down_is_placed_exactly(saved):
    with pytest.raises(InputError, match=r"line 30003, column 2 \('b'\) holds 'x'"):
        read_matrix(saved("junk,1,2\n" + "a,b,c\n" + BODY * 10_000 + "1,x,3\n"), skip=1)


def test_suffixes_in_capitals_and_compressed_text(saved):
    assert_array_equal(read_matrix(saved(gzip.compress(TABLE.encode()), "A.CSV.GZ")).values, VALUES)


def test_memory_stays_within_the_text_and_twice_the_matrix(tmp_path):
    (path := tmp_path / "A.csv").write_text(TABLE)
    read_matrix(path)  # so that imports are not counted
    path.write_text((",".join(["0.5"] * 20) + "\n") * 30_000)
    tracemalloc.start()
    values = read_matrix(path).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size + 2 * values.nbytes


def test_a_table_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(named, "MAX_ENTRIES", 20_000)
    with pytest.raises(InputError, match=r"9,000×3 .* the limit"):
        read_matrix(saved(BODY * 3000))


@pytest.mark.parametrize(
    "text",
    [
        "0\n2.5\n1\n",
        "0\n0\n2.5\n1\n",
        "0,2.5,1\n",
        "Title\n\ny\n0\n  \n2.5\n1\n",
        '"x"\n"1" 0\n"2" 2.5\n"3" 1\n',
    ],
)
def test_the_matrix_settles_the_shape_of_y(saved, text):
    y = read_targets(saved(text), NamedMatrix(np.eye(3)))
    assert_array_equal(y.values, [[0], [2.5], [1]])


def test_y_must_match_the_matrix_row_for_row(saved):
    A = read_matrix(saved(",a,b\nr,1,5\ns,3,2\n"))
    with pytest.raises(InputError, match="another order"):
        read_targets(saved(",y\ns,1\nr,2\n"), A)
    with pytest.raises(InputError, match="'s' has moved"):
        read_targets(saved(",y\ns,1\nt,2\n"), A)
    with pytest.raises(InputError, match=r"has 3 rows.* the matrix has 2"):
        read_targets(saved("1\n2\n3\n"), A)


def test_rows_numbered_by_pandas_go_with_those_numbered_by_r(saved):
    A = read_matrix(saved(",a,b\n0,1.5,5\n1,3,2\n"))
    assert_array_equal(read_targets(saved('"","y"\n"1",7.5\n"2",8\n'), A).values, [[7.5], [8]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["A.csv", "A.data", "A"])
def test_what_excel_saves_keeps_its_names(saved, encoding, name):
    matrix = read_matrix(saved(("°C,µm,Größe\n" + BODY).encode(encoding), name))
    assert (matrix.values.tolist(), matrix.columns) == (VALUES, ("°C", "µm", "Größe"))


def test_a_column_of_t_and_f_is_truth_but_a_column_named_t_is_not(saved):
    matrix = read_matrix(saved("train,T\nT,0.5\nF,2.5\nT,1\n"))
    assert matrix.values.tolist() == [[1, 0.5], [0, 2.5], [1, 1]]
    assert matrix.columns == ("train", "T")


def test_complex_cells_as_matlab_and_pandas_write_them(saved):
    matrix = read_matrix(saved("1.5+2i,3\n(0.5-1e-3j),2j\n"))
    assert matrix.values.tolist() == [[1.5 + 2j, 3], [0.5 - 1e-3j, 2j]]


def test_numbers_are_rounded_exactly(saved):
    hard = ["9007199254740993.0000001", "2.2250738585072011e-308", "0.1" + "0" * 40 + "1", "5e-324"]
    assert read_matrix(saved("\n".join(hard))).values[:, 0].tolist() == list(map(float, hard))


def test_large_plain_tables_never_go_row_by_row(saved, monkeypatch):
    monkeypatch.setattr(table, "ARROW_BYTES", 0)
    monkeypatch.delattr(table.Table, "read")
    text = 'Größe\r\n;a;note;b\r\nr;1,5;"x; y";2\r\ns;3;NA;4\r\n\r\n'
    matrix = read_matrix(saved(text), drop="note")
    assert (matrix.values.tolist(), matrix.rows) == ([[1.5, 2], [3, 4]], ("r", "s"))


PATIENTS = "id,age,ward,bed_id,dose\n7,30,east,12,0.5\n3,41,,15,1.5\n9,30,west,11,2\n"


@pytest.mark.parametrize("header", [None, True])
def test_dropped_columns_may_hold_anything_and_a_later_id_must_go(saved, header):
    with pytest.raises(InputError, match=r"'bed_id'.* `drop`"):
        read_matrix(saved(PATIENTS), header=header, drop=["id", "ward"])
    matrix = read_matrix(saved(PATIENTS), header=header, drop=["id", "ward", "bed_id"])
    assert matrix.values.tolist() == [[30, 0.5], [41, 1.5], [30, 2]]
    assert (matrix.columns, matrix.rows) == (("age", "dose"), ("7", "3", "9"))


@pytest.mark.parametrize(
    ("drop", "message"),
    [
        ("bb", "did you mean 'b'"),
        (2, "0 to 1"),
        (0, "`index`"),
        (["a", "b"], "no column"),
        (False, "quote"),
    ],
)
def test_a_doubtful_drop_is_refused(saved, drop, message):
    with pytest.raises(InputError, match=message):
        read_matrix(saved("name,a,b\nr,1.5,2\ns,3,4\n"), drop=drop)


def test_a_second_row_of_wavelengths_is_asked_about_until_it_is_settled(saved):
    nm, spectra = np.linspace(400.5, 900.5, 9), np.random.default_rng(0).random((5, 9))
    body = [",".join(map(str, row)) for row in (1240 / nm, nm, *spectra)]
    path = saved("\n".join(body))
    with pytest.raises(InputError, match="`header`"):
        read_matrix(path)
    with pytest.raises(InputError, match="set `skip` to 1"):
        read_matrix(path, header=True)
    assert_array_equal(read_matrix(path, header=True, skip=1).values, spectra)
    path = saved("\n".join([",".join("abcdefghi"), *body[1:]]))
    with pytest.raises(InputError, match="`skip`"):
        read_matrix(path)
    assert len(read_matrix(path, skip=0).values) == 6


def save_workbook(path, sheets):
    """The least of OpenDocument that makes a spreadsheet."""

    def cell(x):
        kind = "string" if isinstance(x, str) else "float"
        value = "string-value" if isinstance(x, str) else "value"
        return (
            f'<table:table-cell office:value-type="{kind}" office:{value}="{x}"></table:table-cell>'
        )

    def sheet(name, rows):
        body = "".join(f"<table:table-row>{''.join(map(cell, r))}</table:table-row>" for r in rows)
        return f'<table:table table:name="{name}">{body}</table:table>'

    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest></manifest:manifest>")
        book.writestr("content.xml", "".join(sheet(*item) for item in sheets.items()))


def test_a_sheet_is_read_as_a_table(tmp_path):
    path, rows = tmp_path / "A.ods", [["Title"], ["a", "b", "c"], *VALUES, [1.234, 1 / 3, 1e-30]]
    save_workbook(path, {"empty": [], "data": rows})
    matrix = read_matrix(path)
    assert (matrix.values.tolist(), matrix.columns) == (rows[2:], ("a", "b", "c"))
    save_workbook(path, {"y": [[1.5], [2.5]], "data": rows})
    with pytest.raises(InputError, match="set `variable` to 'y'"):
        read_matrix(path)
    assert read_matrix(path, variable="y").values.tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize("name", ["y", "α", "σ²", "温度", "−"])
def test_utf8_is_never_taken_for_a_code_page(saved, name):
    matrix = read_matrix(saved(f"age,dose,weight,{name}\n31,0.5,1200.25,−3.5\n45,1.25,980.5,2\n"))
    assert (matrix.columns[3], matrix.values[0, 3]) == (name, -3.5)
