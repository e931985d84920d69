"""JSON, Arrow, and the files of statistics packages."""

import datetime
import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyreadstat
import pytest

from bayesloom.widgets.data_sources import open_exploration

FRAME = pd.DataFrame({"town": ["Zürich", "Leeds", None], "zip": ["8001", "1E5", "3.10"], "n": [1, 2, 3]})
FRAME["x"] = [0.5, None, 2.25]
RECORDS = FRAME.to_json(orient="records", force_ascii=False)
LINES = FRAME.to_json(orient="records", lines=True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("f.json", FRAME.to_json(orient=orient)) for orient in ("records", "columns", "index", "split")),
        ("f.json", FRAME.to_json(orient="table", index=False)),
        ("f.json", json.dumps(FRAME.to_dict("list"))),
        ("f.JSON", RECORDS.encode("utf-16")),
        ("f.json", RECORDS.encode("utf-8-sig")),
        ("f.json", f'{{"count": 3, "result": {{"rows": {RECORDS}}}}}'),
        ("f.json", LINES),
        ("f.jsonl", LINES.replace("\n", "\r\n  \r\n")),
        ("f.jsonl", RECORDS),
        ("f.ndjson.gz", gzip.compress(LINES.encode(), mtime=0)),  # Or the clock would be in the test's name.
        ("f.txt", LINES),
    ],
    ids=lambda value: str(value)[:20],
)
def test_json_in_its_usual_shapes(read, name, content):
    pd.testing.assert_frame_equal(read(content, name=name), FRAME)


def test_json_with_row_labels(columns):
    for orient in ("columns", "index", "split"):
        table = columns(FRAME.set_axis(list("abc")).to_json(orient=orient), name="f.json")
        assert (table["index"], table["n"]) == (list("abc"), [1, 2, 3])


def test_records_that_differ(db, columns):
    records = [{"id": 1, "home": {"town": "York", "at": {"x": 1.5}}, "mixed": 7}, {}, {"id": 3, "mixed": "a"}]
    assert columns(json.dumps(records), name="f.json") == {
        "id": [1, None, 3],
        "home_town": ["York", None, None],
        "home_at_x": [1.5, None, None],
        "mixed": ["7", None, "a"],
    }
    columns('{"id": 1, "tags": ["a", "b"], "orders": [{"n": 1}]}\n', name="f.jsonl")
    assert db("SELECT tags[2], orders FROM t").values.tolist() == [["b", '[{"n": 1}]']]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (['"12"', '"7"'], ["12", "7"]),
        (["9007199254740993", "null"], [9007199254740993, None]),
        (["9007199254740993", "0.5"], ["9007199254740993", "0.5"]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["12e400", "1.5"], ["12e400", "1.5"]),
        (["NaN", '"n/a"', "1.5"], [None, None, 1.5]),
        (["true", "1"], ["True", "1"]),
        (['"2020-01-05"', '""'], [datetime.datetime(2020, 1, 5), None]),
        (["null", "null"], [None, None]),
    ],
)
def test_json_values(columns, cells, expected):
    assert columns("\n".join(f'{{"a": {cell}}}' for cell in cells), name="f.jsonl")["a"] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": 2}\n{"a": }\n', "not valid JSON at line 3"),
        ('[{"a": 1},\n{"a": 2', "not valid JSON at line 2"),
        ('[{"a": 1, "a": 2}]', "key 'a' twice"),
        ('{"a": [{"x": 1}], "b": [{"y": 2}]}', "under 'a' and 'b'"),
        ('{"p": {"x": 1, "y": 2}, "q": {"x": 3, "y": 4}}', "may be rows or columns"),
        ("[[1, 2], [3]]", "Row 2"),
        ('[{"a": 1}, 2]', "holds no table"),
        ("[]", "is empty"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(9),
)
def test_json_that_is_no_table(read, content, message):
    read(content, name="f.json", error=message)


def test_feather_and_arrow_streams(db, read, tmp_path):
    frame = FRAME.assign(
        size=pd.Categorical(["small", "large", None], ["small", "large"], ordered=True),
        kind=pd.Categorical(list("aba")),
        half=np.float16([0.5, 1, 2]),
    )
    table = pa.Table.from_pandas(frame.set_axis([9, 4, 7]))
    pyarrow.feather.write_feather(table, tmp_path / "f.feather", chunksize=2)
    with pa.ipc.new_stream(tmp_path / "f.arrow", table.schema) as writer:
        writer.write_table(table)
    for name in ("f.feather", "f.arrow"):
        expected = frame.astype({"kind": FRAME.zip.dtype, "half": "float32"})
        pd.testing.assert_frame_equal(read(None, name=name), expected)
        assert db.value("SELECT max(size) FROM t") == "large"


SURVEY = pd.DataFrame(
    {
        "sex": [1, 2, 2, 9],
        "pain": [3, 1, 2, 1],
        "age": [31, 45, 99, 27],
        "why": [1, 7, 8, 1],
        "zip": ["007", "12", "", "3.10"],
        "x": [0.5, None, 2.25, 1],
        "day": [datetime.date(2020, 1, 5)] * 4,
    }
)
LABELS = {
    "sex": {1: "male", 2: "female"},
    "pain": {1: "none", 2: "léger", 3: "bad"},
    "age": {99: "Refused"},
    "why": {1: "Work", 7: "Other", 8: "Other"},
}


@pytest.mark.parametrize(("name", "write"), [("f.dta", pyreadstat.write_dta), ("f.SAV", pyreadstat.write_sav)])
def test_value_labels(columns, told, tmp_path, name, write):
    write(SURVEY, tmp_path / name, variable_value_labels=LABELS)
    assert columns(None, name=name) == {
        "sex": ["male", "female", "female", "9"],
        "pain": ["bad", "none", "léger", "none"],
        "age": [31, 45, 99, 27],
        "why": ["Work", "Other (7)", "Other (8)", "Work"],
        "zip": ["007", "12", None, "3.10"],
        "x": [0.5, None, 2.25, 1],
        "day": [datetime.datetime(2020, 1, 5)] * 4,
    }
    assert "99 for 'Refused'" in told()
    assert columns(None, "(LABELS = FALSE)", name)["pain"] == [3, 1, 2, 1]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_a_stata_file_that_pandas_wrote(columns, tmp_path, version):
    frame = pd.DataFrame({"size": pd.Categorical(["big", None, "petite"]), "at": pd.Timestamp("2020-01-05 09:30")})
    frame.assign(x=np.float32(5.1)).to_stata(tmp_path / "f.dta", write_index=False, version=version)
    assert columns(None, name="f.dta") == {"size": ["big", None, "petite"], "at": frame["at"].tolist(), "x": [5.1] * 3}


def test_spss_says_what_is_missing_and_what_is_ordered(db, columns, tmp_path):
    details = {"missing_ranges": {"age": [99]}, "variable_measure": {"pain": "ordinal"}}
    pyreadstat.write_sav(SURVEY, tmp_path / "f.sav", variable_value_labels=LABELS, **details)
    assert columns(None, name="f.sav")["age"] == [31, 45, None, 27]
    assert db.column("SELECT DISTINCT pain FROM t ORDER BY pain") == ["none", "léger", "bad"]


def test_a_sas_transport_file(columns, tmp_path):
    pyreadstat.write_xport(SURVEY, tmp_path / "f.xpt")
    table = columns(None, name="f.xpt")
    assert (table["age"], table["x"], table["zip"][0]) == ([31, 45, 99, 27], [0.5, None, 2.25, 1], "007")


def test_sas_labels_come_from_the_catalog_beside_the_data(columns, tmp_path):
    # ReadStat's C library wrote these two files, which its Python wrapper can only read.
    with zipfile.ZipFile(Path(__file__).with_name("sas.zip")) as archive:
        archive.extract("survey.sas7bdat", tmp_path)
        assert columns(None, name="survey.sas7bdat") == {"sex": [1, 2, 1], "age": [31, 45.5, 27]}
        archive.extract("formats.sas7bcat", tmp_path)
        assert columns(None, name="survey.sas7bdat")["sex"] == ["male", "female", "male"]


@pytest.mark.parametrize("ending", ["feather", "dta", "sav", "por", "sas7bdat", "xpt"])
@pytest.mark.parametrize("content", ["", "a,b\n1,2\n"])
def test_a_file_that_is_not_what_its_name_says(read, ending, content):
    read(content, name=f"f.{ending}", error="Cannot read")


def test_damaged_files_of_statistics_packages(read, tmp_path):
    pyreadstat.write_xport(SURVEY, tmp_path / "f.xpt")
    read((tmp_path / "f.xpt").read_bytes()[:-100], name="f.xpt", error="cut short")
    # A labelled variable that claims to be very long text crashes the library.
    pyreadstat.write_sav(SURVEY, tmp_path / "f.sav", variable_value_labels=LABELS)
    content = bytearray((tmp_path / "f.sav").read_bytes())
    content[content.index(b"SEX     ") - 18] = 0x38
    read(bytes(content), name="f.sav", error="Cannot read")


def test_options_that_a_format_has_no_use_for(read):
    read(RECORDS, "(HEADER = 2)", "f.json", error="takes no options but ENCODING")
    read("", "(SHEET = 2)", "f.dta", error="takes no options but ENCODING or LABELS")


def test_the_workbench_opens_each_format(db, tmp_path):
    (tmp_path / "a.jsonl").write_text(LINES)
    FRAME.to_feather(tmp_path / "b.feather")
    pyreadstat.write_sav(FRAME, tmp_path / "c.sav")
    for path in tmp_path.iterdir():
        exploration = open_exploration(path, db.connection)
        assert (exploration.population.table, exploration.n_rows) == (path.stem, 3)
