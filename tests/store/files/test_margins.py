"""A line is left out only on proof. Otherwise it is kept, or the file is refused with the option to add."""

import pandas as pd
import pytest

BODY = "name,sales,staff\nShell,10,4\nBP,20.5,7\nEni,30,1\n"
TABLE = {"name": ["Shell", "BP", "Eni"], "sales": [10, 20.5, 30], "staff": [4, 7, 1]}


@pytest.mark.parametrize(
    "title",
    [
        "Oil firms\n",
        "Oil firms,,\n,,\n",
        ",,Printed on Monday\n",
        "Oil firms, by size\n",
        "Year:,2024\nRows:,3\n\n",
        "Oil firms\nFrom:,the register,\n",
        "# a comment\n" * 60,
        "```csv\n",
    ],
)
def test_a_title_above_words_over_figures(columns, told, title):
    assert columns(title + BODY) == TABLE
    assert "Left out above the header" in told()


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("People\n\nname,town\nAnn,Leeds\nBob,York\n", ["name", "town"]),
        ("People,,\nname,town,job\nAnn,Leeds,vet\nBob,York,cook\n", ["name", "town", "job"]),
        ("sep=:\nname:town\nAnn:Leeds\nBob:York\n", ["name", "town"]),
        ("# People\nname,town\nAnn,Leeds\nBob,York\n", ["name", "town"]),
        ("People\nname,paid\nAnn,true\nBob,false\n", ["name", "paid"]),
        ("Source:,ONS\nDate:,2024\n\nname,value\nAnn,1\nBob,2\n", ["name", "value"]),
        ("Sales\nland,2020,2021\nUK,5,6\nFR,7,8\n", ["land", "2020", "2021"]),
        ("Sales\n\n,value\n0,5\n1,6\n", ["column_1", "value"]),
        ("Details,,Values,\nname,town,age,pay\nAnn,York,1,2\nBob,Hull,3,4\n", ["name", "town", "age", "pay"]),
    ],
)
def test_other_titles(read, content, names):
    table = read(content)
    assert (list(table), len(table)) == (names, 2)


@pytest.mark.parametrize("n_levels", [1, 2, 3, 5])
@pytest.mark.parametrize("values", [[1.5, 2.5, 3.5, 4.5], ["foo", "bar", "baz", "qux"], ["unknown", "2", "3", "4"]])
@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_the_header_of_a_frame_with_unnamed_index_levels(read, n_levels, values, names):
    index = pd.MultiIndex.from_arrays([[f"{letter}{level}" for letter in "wxyz"] for level in range(n_levels)])
    table = read(pd.DataFrame(dict.fromkeys(names, values), index).to_csv())
    assert (list(table)[n_levels:], table.a.tolist()) == (names, values)


@pytest.mark.parametrize("line", [1, 2, 100, 149, 150])
@pytest.mark.parametrize("row", ["n{0},{0},x", "n{0},t{0},u{0}"])
def test_cells_typed_beside_a_row_are_no_header(read, line, row):
    beside = {line: ",,Mean,Least,Most,Spread,Count,Sum", line + 1: ",,1,2,3,4,5,6"}
    table = read("a,b,c,,,,,,,\n" + "".join(f"{row.format(n)}{beside.get(n, ',' * 7)}\n" for n in range(1, 151)))
    assert (list(table)[:3], len(table)) == (["a", "b", "c"], 150)


@pytest.mark.parametrize(
    "cells",
    [
        ["good", "bad", "slow, but fine"],
        ["slow, but fine", "good", "bad"],
        ["red;green", "blue", "red"],
        ["red", "blue", "red;green", "blue;red", "green"],
        ["red;green", "blue;red", "red;blue"],
        ["a|b", "c\td", "e;f", "g,h"],
        ["1 High St, Leeds, UK", "The Mill, York", "2 Low St, Flat 1, Hull, UK"],
    ],
)
def test_a_lone_column_keeps_its_cells_whole(columns, cells):
    assert columns("\n".join(["answer", *cells])) == {"answer": cells}


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("answer\nred;green\nblue;pink\n", 2),
        ("answer\ngood\nslow, but fine\nfast, but dear\n", 3),
        ("Doses\n\ndrug,0.5,1.5\nx,7,8\n", 3),
        ("Sales\nland,2020\nUK,5\n", 2),
        ("name,pay,\nAnn,1,\nBob,2,\n,,\nname,pay,age\nCy,3,40\n", 5),
    ],
)
def test_a_doubtful_header_is_refused(read, content, line):
    read(content, error=rf"line 1, .* or line {line}, .*HEADER = 1.*HEADER = {line}")
    n_filled = sum(bool(row.strip(",")) for row in content.splitlines())
    assert len(read(content, "(HEADER = 1)")) == n_filled - 1
    assert len(read(content, f"(HEADER = {line})")) == 1


@pytest.mark.parametrize("first", ["<0.5,<0.1", "ND,ND", "absent,trace", "before,after"])
def test_a_first_row_of_words_is_kept(read, first):
    assert read(f"lead,zinc\n{first}\n1.5,2\n3.5,4\n5.5,6\n").iloc[0].tolist() == first.split(",")


def test_a_second_header_row_can_be_named(columns, told):
    content = "pulse,weight\nbefore,after\n1,2\n3,4\n"
    assert len(columns(content)["pulse"]) == 3
    assert "HEADER = [1, 2]" in told()
    assert columns(content, "(HEADER = [1, 2])") == {"pulse_before": [1, 3], "weight_after": [2, 4]}


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,pulse,pulse\n,low,high", ["id", "pulse_low", "pulse_high"]),
        ("id,pulse,\n,low,high", ["id", "pulse_low", "high"]),
        ("Title\nid,pulse,pulse\nid,2020,2021", ["id", "pulse_2020", "pulse_2021"]),
    ],
)
def test_two_rows_that_only_name_the_columns_together(read, header, names):
    table = read(f"{header}\nx,1,2\ny,3,4\n")
    assert (list(table), table.values.tolist()) == (names, [["x", 1, 2], ["y", 3, 4]])


def test_a_group_name_is_carried_over_its_columns(read):
    table = read(",2023,,2024,\nid,Q1,Q2,Q1,Q2\nx,1,2,3,4\ny,5,6,7,8\n")
    assert list(table) == ["id", "2023_Q1", "2023_Q2", "2024_Q1", "2024_Q2"]


@pytest.mark.parametrize(
    "footer",
    [
        "Total,60.5,12\n",
        "Grand total,61,\n" + ",,\n" * 500,
        "\nTotal,60.50,4\nMean,20.17,4\n",
        "\nSource: ONS\n",
        "\r\nSource: ONS\r\n\r\n",
        "Source: ONS",
        ",,\nSource: ONS,,\n",
        "\nSource: ONS, 2024, table 3, revised\n",
        'Total,60.5,12\n\nNotes\n"Rounded, and provisional"\n\n* estimated\n',
    ],
)
def test_totals_that_add_up_and_notes_that_say_so(columns, told, footer):
    assert columns(BODY + footer) == TABLE
    assert "Left out as totals or notes" in told()


def test_a_total_with_decimal_commas_and_a_sentence_under_years(columns):
    assert columns("a;b\nx;1.000,5\ny;2,25\nSumme;1.002,75\n") == {"a": ["x", "y"], "b": [1000.5, 2.25]}
    assert columns("year,b\n2020,1\n2021,2\n\nFigures are provisional\n") == {"year": [2020, 2021], "b": [1, 2]}


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        ("Total,25,9\n", ["Total"]),
        ("Total,25,12\n", ["Total"]),
        ("Total,25,9\nTotal sales,85.5,21\n", ["Total"]),
        (",,\nRepsol,,\nAlien: Resurrection,,\n", ["Repsol", "Alien: Resurrection"]),
        ("\nFuentes,,\n", ["Fuentes"]),
        ("\nRepsol,,\n\nSource: ONS\n", ["Repsol"]),
    ],
)
def test_last_rows_that_may_be_data_are_kept(columns, told, rows, names):
    assert columns(BODY + rows)["name"] == TABLE["name"] + names
    assert "Kept as data" in told()


def test_a_note_under_a_lone_column(columns):
    assert columns("x\n1\n2\n\nSource: ONS\n") == {"x": [1, 2]}
    assert columns("x\ngood\nbad\n\nNote: late\n") == {"x": ["good", "bad", "Note: late"]}


def test_a_header_on_an_empty_line(read):
    read("Title\n\n" + BODY, "(HEADER = 2)", error="that line is empty")


def test_the_footer_can_be_given(columns):
    assert columns(BODY + "Total,60.5,12\n", "(FOOTER = 0)")["name"][-1] == "Total"
    assert columns(BODY + "Total,25,9\n\nAsk Ann\n\n", "(FOOTER = 3)") == TABLE
    assert columns(BODY, "(FOOTER = 99)")["name"] == []


def test_short_last_rows_are_refused_with_both_ways_out(read, columns):
    content = BODY + "\nRepsol\nOMV\n"
    read(content, error=r"Line 6 \('Repsol'\) has 1 cell, not 3.*RAGGED = TRUE.*FOOTER = 2")
    assert columns(content, "(FOOTER = 2)") == TABLE
    assert columns(content, "(RAGGED = TRUE)")["staff"] == [4, 7, 1, None, None]
    assert columns("a,b\n1,2\n3,4,5\n", "(RAGGED = TRUE)") == {"a": [1, 3], "b": [2, 4], "column_3": [None, 5]}


def test_a_last_cell_of_several_lines_is_no_footer(columns):
    assert columns('a,b\n1,x\n2,"y\n\nSource: me"\n') == {"a": [1, 2], "b": ["x", "y\n\nSource: me"]}
