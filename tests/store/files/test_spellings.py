"""A file as people save it gives the same table as a clean one, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import zipfile

import openpyxl
import pandas as pd
import pytest

CLEAN = pd.DataFrame(
    {
        "größe": [1234.5, -0.25, None, 1_000_000.125],
        "visits": [1200, 3, 45_000, 0],
        "zip": ["01234", "98101", "00501", "60614"],
        "test": ["None", "Müller, A; B", 'say "hi"', None],
        "member": [True, False, True, False],
        "born": pd.to_datetime(["1984-03-25", "1990-11-02", "1975-07-14", "2001-01-09"]).as_unit("us"),
    }
)


def cells(number=str, truth=str, date="%Y-%m-%d", blank=""):
    spell = {float: number, int: number, bool: truth, str: str, pd.Timestamp: lambda day: day.strftime(date)}
    rows = [[blank if pd.isna(cell) else spell[type(cell)](cell) for cell in row] for row in CLEAN.itertuples(False)]
    return [list(CLEAN), *rows]


def text(rows=None, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows(rows or cells())
    return buffer.getvalue()


def swapped(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "clean": text(),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "decimal commas": text(cells(lambda number: str(number).replace(".", ",")), delimiter=";"),
    "quoted decimal commas": text(cells(lambda number: str(number).replace(".", ","))),
    "thousands commas": text(cells("{:,}".format)),
    "thousands points": text(cells(swapped), delimiter=";"),
    "thousands spaces": text(cells(lambda number: swapped(number).replace(".", "\u202f")), delimiter=";"),
    "money": text(cells(lambda number: f"${number:,}" if number >= 0 else f"(${-number:,})")),
    "byte-order mark": text().encode("utf-8-sig"),
    "UTF-16": text(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "cp1252": text().encode("cp1252"),
    "split accents": text().replace("ü", "u\u0308").replace("ö", "o\u0308"),
    "CR": text(lineterminator="\r"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "no last newline": text().rstrip(),
    "title": "Members, by size\nExported 2024-01-05\n\n" + text(),
    "padded title": text([["Members", *[""] * 5], ["From:", "the register", *[""] * 4], [""] * 6, *cells()]),
    "Excel's hint": "sep=;\n" + text(delimiter=";"),
    "empty rows": text([cells()[0], [""] * 6, *cells()[1:3], [], ["  "], *cells()[3:], [""] * 3, []]),
    "empty columns": text([["", *row[:2], "", *row[2:], "", ""] for row in cells()]),
    "padded cells": text([[f" {cell}  " for cell in row] for row in cells()]),
    "padded quotes": "\n".join(", ".join('"' + cell.replace('"', '""') + '"' for cell in row) for row in cells()),
    "units": text([cells()[0], ["cm", "a year", *[""] * 4], *cells()[1:]]),
    "totals and notes": text([*cells(), ["Total", "46203", *[""] * 4], [""] * 6, ["Source: us", *[""] * 5]]),
    "capitals": text(cells(truth=lambda truth: str(truth).upper())),
    **{f"blank as {blank}": text(cells(blank=blank)) for blank in ("?", "NA", "N/A", "NaN", "NULL", "#N/A")},
    **{
        f"dates as {form}": text(cells(date=form))
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%A, %B %d, %Y", "%Y-%m-%d %I:%M %p")
    },
}


@pytest.mark.parametrize("name", SAVED)
def test_the_same_table_as_the_clean_file(read, name):
    pd.testing.assert_frame_equal(read(SAVED[name]), CLEAN)


def test_margins_have_no_say_in_a_column_whose_cells_repeat(read):
    body = "2020,1.5,NA,\n2021,2.25,US,\n" * 10
    clean = read(f"year,mass,land,\n{body}")
    assert (clean.year.sum(), clean.mass.sum(), clean.land[0]) == (40410, 37.5, "NA")
    for content in (f"(AD),kg,,\n{body}", f"{body}Total,37.5,,\n", f"{body},,,\n,,Source: us,\n,,,and them\n"):
        pd.testing.assert_frame_equal(read(f"year,mass,land,\n{content}"), clean)


def test_a_guess_of_cp1252_is_told(db, read):
    for content, options, is_told in [
        ("cp1252", "", True),
        ("cp1252", "(ENCODING = 'cp1252')", False),
        ("clean", "", False),
    ]:
        read(SAVED[content], options)
        assert ("read as cp1252" in db.notes[-1]) == is_told


def test_another_code_page_shows_in_the_note_with_its_option(read, told):
    content = "city,x\nŁódź,1\nKraków,2\n".encode("cp1250")
    read(content)
    assert "'£ódŸ'" in told()
    assert "(ENCODING = 'cp1250')" in told()
    assert read(content, "(ENCODING = 'cp1250')").city[0] == "Łódź"


def test_gzip_and_parquet(db, read):
    pd.testing.assert_frame_equal(read(gzip.compress(text().encode()), name="f.csv.GZ"), CLEAN)
    assert db.notes[-1] == "Read 4 rows of 6 columns, with 2 missing cells."
    pd.testing.assert_frame_equal(read(CLEAN.set_axis([9, 4, 7, 1]).to_parquet(), name="f[1]'s.parquet"), CLEAN)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_a_zip_archive_of_one_table(read):
    members = {"data/": "", "data/f.csv": text(), "__MACOSX/data/._f.csv": "", "README.txt": "Hello"}
    pd.testing.assert_frame_equal(read(zipped(members), name="f.zip"), CLEAN)
    read(zipped({"a.csv": text(), "b.csv": text()}), name="f.zip", error="holds 'a.csv', 'b.csv'")


def test_a_workbook(db, read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (["Members"], [], list(CLEAN), *CLEAN.astype(object).where(CLEAN.notna(), None).values.tolist()):
        sheet.append([None, *row])
    book.save(tmp_path / "f.xlsx")
    pd.testing.assert_frame_equal(read(None, name="f.xlsx"), CLEAN)
    assert "'Data' was read" in db.notes[-1]
    assert list(read(None, "(SHEET = 1)", "f.xlsx")) == ["Read me first"]
    read(None, "(SHEET = 'Date')", "f.xlsx", error="Did you mean 'Data'")


@pytest.mark.parametrize(
    ("first", "late", "expected"),
    [
        ("2", "2.6", 2.6),
        ("2", "many", "many"),
        ("2", "007", "007"),
        ("{}.25", "008.45", "008.45"),
        ("{}.25", "-08.45", "-08.45"),
        ("{}.25", "?", None),
        ("{}", "0x1F", "0x1F"),
        ("{}", "2.6", 2.6),
        ("{}", "", None),
    ],
)
def test_a_value_that_first_appears_in_row_50001(read, first, late, expected):
    last = read("a,b\n" + "".join(f"{first.format(row)},x\n" for row in range(50_000)) + f"{late},x\n").a.iloc[-1]
    assert pd.isna(last) if expected is None else last == expected


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["US", "NA", "DE"], ["US", "NA", "DE"]),
        (["yes", "NA", "no"], ["yes", None, "no"]),
        (["nan", "Nan", "Bob"], ["nan", "Nan", "Bob"]),
        (["1", "null", "#DIV/0!"], [1, None, None]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["9007199254740993", "+1"], [9007199254740993, 1]),
        (["5%", "12.5%"], [5, 12.5]),
        (["39.1 mm", "n/a", "1,200 mm"], [39.1, None, 1200]),
        (["5 mm", "5 cm"], ["5 mm", "5 cm"]),
        (["\uff11\uff0e\uff15", "2"], [1.5, 2]),
        (["Room \uff11", "Room 2"], ["Room \uff11", "Room 2"]),
        (["$5", "€5"], ["$5", "€5"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["30/02/2020", "01/01/2020"], ["30/02/2020", "01/01/2020"]),
        (["03/03/2020", "Jan 5th, 2021"], [datetime.datetime(2020, 3, 3), datetime.datetime(2021, 1, 5)]),
        (["2020-03-04T13:00:00+01:00"], [datetime.datetime(2020, 3, 4, 12, tzinfo=datetime.UTC)]),
        (["13/1/2020 12:05:09.5 am"], [datetime.datetime(2020, 1, 13, 0, 5, 9, 500_000)]),
        (["two\nlines", '5" nail'], ["two\nlines", '5" nail']),
    ],
)
def test_typing_a_column(read, column, expected):
    values = read(text([["a", "b"], *([cell, "x"] for cell in column)])).a
    assert [None if pd.isna(value) else value for value in values] == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        (",a\n0,5\n1,6\n", {"column_1": [0, 1], "a": [5, 6]}),
        ("a,\n1,2\n3,4\n", {"a": [1, 3], "column_2": [2, 4]}),
        ("Sales\n2020;2021\n5;6\n7;8\n", {"2020": [5, 7], "2021": [6, 8]}),
        ('a,b\n"1,2",0.5\n"2,3",1.5\n', {"a": ["1,2", "2,3"], "b": [0.5, 1.5]}),
        ("a,b\nTotal,1\nPart,2\nTotal,3\n", {"a": ["Total", "Part", "Total"], "b": [1, 2, 3]}),
        ("a,b\n", {"a": [], "b": []}),
    ],
)
def test_small_shapes(read, content, expected):
    assert read(content).to_dict("list") == expected


@pytest.mark.parametrize(
    ("content", "message", "option", "first"),
    [
        ("a,b\n03/04/2020,1\n", "'03/04/2020' may be .*DATES = 'DMY'", "DATES = 'mdy'", datetime.datetime(2020, 3, 4)),
        ("a;b\n1.234;1\n", "'1.234' may be .*DECIMAL = ','", "DECIMAL = ','", 1234),
        ("a\tb\n1,234\t1\n", "DECIMAL", "DECIMAL = ','", 1.234),
        ("1.5,2\n3.5,4\n", "HEADER = 0", "HEADER = 0", 1.5),
        ("a,b\nżółw,1\n".encode("utf-16-be"), "ENCODING", "ENCODING = 'utf-16-be'", "żółw"),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(read, content, message, option, first):
    read(content, error=message)
    assert read(content, f"({option})").iloc[0, 0] == first


def test_another_column_can_settle_it(read):
    table = read("a;b;c;d\n03/04/2020;13/04/2020;1.234;0,5\n")
    assert (table.a[0].month, table.c[0]) == (4, 1234)


def test_units_above_a_column_with_blanks(read):
    assert read("a,b\ncm,kg\n1,2\nNA,3\n4,5\n").sum().tolist() == [5, 10]


def test_other_options(read):
    assert read("1,2\n", "(HEADER = 0, TEXT = [column_2])").values.tolist() == [[1, "2"]]
    read(CLEAN.to_parquet(), "(HEADER = 0)", "f.parquet", error="takes no options")
    table = read("a:b:c\nNA:-:1\nx:2:2\n", "WITH (DELIMITER = ':', MISSING = ['-'], TEXT = [c])")
    assert (table.a.tolist(), table.b.sum(), table.c.tolist()) == (["NA", "x"], 2, ["1", "2"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b,c\n1,"x\ny",3\n\n4,5\n6,7,8\n', "Line 5 .* has 2 cells, not 3"),
        ("a,b\n" + "1,2\n" * 50_000 + "1,2,3\n", "Line 50002 .* has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "Line 2 "),
        ('a,b\n1,"open\n3,4\n', "Line 2 .* never closes"),
        ("a,A\n1,2\n", "More than one column"),
        (" \n\n", "is empty"),
        (bytes(range(256)) + bytes(99), "is not text"),
        (",".join(f"c{place}" for place in range(10_001)), "the limit is 10,000"),
    ],
    ids=range(8),
)
def test_a_broken_file_is_refused(read, content, message):
    read(content, error=message)


@pytest.mark.parametrize("name", ["f.xlsx", "f.parquet", "f.csv.gz", "f.zip"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    read("a,b\n1,2\n", name=name, error="Cannot read")
    read("", name=name, error="is empty")
