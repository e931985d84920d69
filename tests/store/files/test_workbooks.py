"""Workbooks that another library wrote are read, and ours are read by that library."""

import datetime
import zipfile
from datetime import timedelta

import openpyxl
import pandas as pd
import pytest

DATA = [["name", "age", "pay"], *([f"n{row}", 20 + row, row + 0.5] for row in range(12))]
NOTES = [["Field", "Meaning"], ["age", "In years"], ["pay", "By the hour"]]


@pytest.fixture
def save(tmp_path):
    def save(*sheets, merged=()):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for number, rows in enumerate(sheets, 1):
            sheet = book.create_sheet(f"s{number}")
            for row in rows:
                sheet.append(row)
            for span in merged:
                sheet.merge_cells(span)
        book.save(tmp_path / "f.xlsx")

    return save


@pytest.fixture
def sheet(save, columns):
    def sheet(*sheets, options="", merged=()):
        save(*sheets, merged=merged)
        return columns(None, options, "f.xlsx")

    return sheet


def test_summary_cells_beside_row_101(sheet):
    rows = [["id", "x", "kind"], *([row, row / 4, "a"] for row in range(150))]
    rows[100] += [None, "mean", 18.6, "least", 0, "most", 37.25]
    assert sheet(rows)["id"] == list(range(150))


def test_a_title_a_total_and_a_note(sheet):
    rows = [["Staff"], [], *DATA, ["Total", 306, 72], [], ["Source: us"]]
    assert sheet(rows, merged=["A1:C1", "A18:C18"]) == sheet(DATA)
    assert sheet([*DATA, ["Total", 30, 7]])["name"][-1] == "Total"


def test_a_merged_cell_holds_for_every_row_and_column_under_it(sheet):
    rows = [["ward", "am", "pm"], ["North", 1, 2], [None, 3, None], ["Night shift"], ["South", 5, 6], [None, None, 7]]
    assert sheet(rows, merged=["A2:A3", "B3:C3", "A4:C4", "A5:A6", "B5:B6"]) == {
        "ward": ["North", "North", "Night shift", "South", "South"],
        "am": [1, 3, None, 5, 5],
        "pm": [2, 3, None, 6, 7],
    }


@pytest.mark.parametrize("body", [[[1, 60, 90], [2, 70, 95]], [["x", "a", "b"], ["y", "c", "d"]]])
@pytest.mark.parametrize(
    ("header", "merged"),
    [
        ([["id", "pulse"], [None, "low", "high"]], ["A1:A2", "B1:C1"]),
        ([[None, "pulse"], ["id", "low", "high"]], ["B1:C1"]),
    ],
)
def test_merged_group_names(sheet, header, merged, body):
    names = ["id", "pulse_low", "pulse_high"]
    assert sheet(header + body, merged=merged) == pd.DataFrame(body, columns=names).to_dict("list")


def test_merged_cells_and_durations_in_an_open_document(columns, tmp_path):
    def cell(text, spans=""):
        return f'<table:table-cell office:value-type="string" {spans}><text:p>{text}</text:p></table:table-cell>'

    def time(value, style=""):
        style = style and f'table:style-name="{style}"'
        return f'<table:table-cell office:value-type="time" office:time-value="{value}" {style}/>'

    short_times = time("PT00H45M00S", "elapsed") + time("PT01H10M00S") + time("PT08H00M00S", "clock")
    styles = (
        '<datastyle:time-style style:name="N1" datastyle:truncate-on-overflow="false"/>'
        '<datastyle:time-style style:name="N2"/>'
        '<style:style style:name="elapsed" style:data-style-name="N1"/>'
        '<style:style style:name="clock" style:data-style-name="N2"/>'
    )
    rows = [
        "".join(map(cell, ["ward", "shift", "rest", "travel", "start"])),
        cell("North", 'table:number-rows-spanned="2"') + time("PT36H30M00S") + short_times,
        "<table:covered-table-cell/>" + time("PT06H00M00S") + short_times,
    ]
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "style", "datastyle")
    )
    table = '<table:table-column table:number-columns-repeated="3"/>'
    table += '<table:table-column table:number-columns-repeated="2" table:default-cell-style-name="elapsed"/>'
    table += "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "f.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {names}><office:automatic-styles>{styles}</office:automatic-styles>"
            f'<office:body><office:spreadsheet><table:table table:name="s">{table}'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert columns(None, name="f.ods") == {
        "ward": ["North", "North"],
        "shift": [timedelta(hours=36.5), timedelta(hours=6)],
        "rest": [timedelta(minutes=45)] * 2,
        "travel": [timedelta(minutes=70)] * 2,
        "start": ["08:00:00"] * 2,
    }


@pytest.mark.parametrize(
    "sheets",
    [
        (NOTES, DATA),
        (DATA, NOTES),
        ([], [["Read me"]] * 90, NOTES, DATA),
        ([[*row, "As recorded"] for row in NOTES], DATA),
        ([["Author", "Ann"], ["Version", 2], ["Rows", 12]], DATA),
        (DATA, DATA + DATA[1:]),
    ],
)
def test_the_sheet_of_data_is_chosen(sheet, sheets):
    assert sheet(*sheets) == sheet(DATA)


def test_two_sheets_that_may_be_the_data_are_refused(save, read):
    save([row[:2] for row in DATA], DATA)
    read(None, name="f.xlsx", error=r"'s1' \(13 by 2\) or 's2' \(13 by 3\).*SHEET")


@pytest.mark.parametrize("cells", [["12", "7"], ["3.10", 3.2], ["1,2", "3,4"], ["TRUE", "FALSE"], ["2020-01-05"]])
def test_a_text_cell_is_text(sheet, told, cells):
    assert sheet([["a", "b"], *([cell, 1] for cell in cells)])["a"] == list(map(str, cells))
    assert "the file stores it as text; CONVERT" in told()


def test_options_reach_every_kind_of_cell(sheet):
    rows = [["a", "b", "c", "d", "e"], ["12", "1,5", "03/04/2020", 7, -99], [7, 2.25, "NA", 8.5, 3]]
    options = "(CONVERT = [a], DECIMAL = ',', DATES = 'DMY', TEXT = [d], MISSING = [-99, 'NA'])"
    assert sheet(rows, options=options) == {
        "a": [12, 7],
        "b": [1.5, 2.25],
        "c": [datetime.datetime(2020, 4, 3), None],
        "d": ["7", "8,5"],
        "e": [None, 3],
    }


def test_typed_cells_keep_their_types_beside_missing_ones(sheet):
    moments = [datetime.datetime(2020, 1, 5), datetime.datetime(2020, 1, 5, 9, 30), None]
    spans = [timedelta(hours=26, minutes=30), timedelta(minutes=45), None]
    expected = {"x": [1.234, 1e-9, None], "yes": [True, False, None], "at": moments, "span": spans}
    rows = [["n/a" if cell is None else cell for cell in row] for row in zip(*expected.values(), strict=True)]
    assert sheet([list(expected), *rows]) == expected


def test_hours_and_minutes_are_durations(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["shift", "n"], [1.5, 1], [0.25, 2], [0, 3]):
        book.active.append(row)
        book.active.cell(book.active.max_row, 1).number_format = "[h]:mm"
    book.save(tmp_path / "f.xlsx")
    assert read(None, name="f.xlsx")["shift"].tolist() == [timedelta(hours=hours) for hours in (36, 6, 0)]


@pytest.fixture
def written(db, tmp_path):
    def written(source, options="", **parameters):
        db(f"COPY {source} TO :path {options}", {"path": tmp_path / "out.xlsx", **parameters})
        return openpyxl.load_workbook(tmp_path / "out.xlsx").active

    return written


def test_text_is_written_as_text(written, columns):
    texts = ["=1+1", "{=A1}", "007", "3.10", "TRUE", "https://example.org", "<r><t>x</t></r>", "@a", "Zürich"]
    cells = written("(FROM frame)", frame=pd.DataFrame({"=name": texts}))["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=name", *texts]]
    assert columns(None, name="out.xlsx") == {"=name": texts}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("-12", -12),
        ("0.1::FLOAT", 0.1),
        ("12.50::DECIMAL(30, 20)", 12.5),
        ("9007199254740993", "9007199254740993"),
        ("0.12345678901234567890", "0.12345678901234567890"),
        ("'inf'::DOUBLE", "inf"),
        ("'nan'::DOUBLE", None),
        ("NULL::DATE", None),
        ("true", True),
        ("DATE '2024-02-29'", datetime.datetime(2024, 2, 29)),
        ("DATE '1850-01-02'", "1850-01-02"),
        ("TIMESTAMPTZ '2024-02-29 13:30:05+01'", datetime.datetime(2024, 2, 29, 12, 30, 5)),
        ("INTERVAL 36 HOURS", timedelta(hours=36)),
        ("'b'::ENUM('a', 'b')", "b"),
        ("[1, 2]", "[1, 2]"),
    ],
)
def test_other_values_are_written_exactly(written, value, expected):
    assert written(f"(SELECT {value} AS a, 1 AS b)")["A2"].value == expected


def test_a_table_is_written_with_its_index_and_read_back(db, written, read):
    frame = pd.DataFrame({"n": [1, 2], "x": [0.5, None]}, pd.Index(["07", "12"], name="code"))
    db.connection.import_frame("kept", frame)
    assert written("kept", "(FORMAT xlsx, HEADER true, SHEET 'Kept')").title == "Kept"
    pd.testing.assert_frame_equal(read(None, name="out.xlsx"), frame.reset_index(), check_dtype=False)
    assert [cell.value for cell in written("kept (x, n)")[1]] == ["x", "n"]


def test_a_private_file_stays_private(written, tmp_path):
    (tmp_path / "out.xlsx").touch(0o600)
    mode = (tmp_path / "out.xlsx").stat().st_mode
    assert written("(SELECT 7)")["A2"].value == 7
    assert (tmp_path / "out.xlsx").stat().st_mode == mode


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("(FROM range(1048576))", "", "1,048,576 rows"),
        ("(SELECT repeat('x', 40000))", "", "40,000 characters"),
        ("(SELECT 1)", "(SHEET 'a/b')", "sheetname"),
        ("(SELECT 1)", "(HEADER false)", "one option is SHEET"),
    ],
)
def test_a_refusal_leaves_the_old_file(db, tmp_path, source, options, message):
    (tmp_path / "out.xlsx").write_text("old")
    db.refuses(f"COPY {source} TO ? {options}", message, [str(tmp_path / "out.xlsx")])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
