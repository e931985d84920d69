"""No reading merges two cells, or spoils one."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def saved(cells, delimiter=","):
    return "".join(f'"{cell}"{delimiter}x\n' for cell in ["a", *cells])


@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
@pytest.mark.parametrize(
    "cells",
    [
        ["3.10", "3.1", "3.9"],
        ["250", "250.0"],
        ["1E5", "2E3", "77"],
        ["12e400", "1.5"],
        ["1e-400", "1.5"],
        ["9007199254740993", "9007199254740992", "0.5"],
        ["192.168.100.101", "172.116.254.100"],
        ["555 123 456", "555 987 654"],
        ["+44", "+1"],
        ["INF", "Infinity"],
        ["2020-01-01 00:00:00.000000001", "2020-01-01 00:00:00.000000002"],
    ],
)
def test_codes_stay_text(columns, cells, delimiter):
    assert columns(saved(cells, delimiter))["a"] == cells


@pytest.mark.parametrize("late", ["7.250", "12e400", "1e-400", "+7.25"])
def test_a_late_code_among_numbers_that_seldom_repeat(columns, late):
    cells = [*(f"{row}.25" for row in range(5000)), late]
    assert columns(saved(cells))["a"] == cells


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("cells", [["1,2", "2,3", "1"], ["1,12", "3,1"], ["1.234.567", "12.345.678"]])
def test_lists_of_choices_stay_text_unless_commas_are_known_to_be_decimal(columns, told, cells, delimiter):
    assert columns(saved(cells, delimiter))["a"] == cells
    assert 'CONVERT = ["a"]' in told()
    numbers = [float(cell.replace(".", "").replace(",", ".")) for cell in cells]
    assert columns(saved(cells, delimiter), "(DECIMAL = ',')")["a"] == numbers
    assert columns(saved(cells, delimiter).replace("x", "b", 1).replace("x", '"71,5"'))["a"] == numbers


@pytest.mark.parametrize(("last", "is_told"), [("3,4", True), ("4,3", False)])
def test_decimals_that_could_be_ticked_boxes_get_a_note(columns, told, last, is_told):
    assert columns(saved(["1,2", "3", last], ";"))["a"][:2] == [1.2, 3]
    assert ("""if '1,2' is a list, TEXT = ["a"]""" in told()) == is_told


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.50", "2.25", "1.50"], [1.5, 2.25, 1.5]),
        (["1e-05", "1e+20", "3.91E+01"], [1e-5, 1e20, 39.1]),
        (["0.0", "-0.0", "0.5"], [0, 0, 0.5]),
        (["inf", "2.5", "-inf"], [float("inf"), 2.5, -float("inf")]),
        ([" 1.5", "1.5 "], [1.5, 1.5]),
    ],
)
def test_measurements_are_still_numbers(columns, cells, numbers):
    assert columns(saved(cells))["a"] == numbers


def test_the_note_names_the_cells_and_the_way_to_numbers(read, columns, told):
    columns(saved(["3.10", "3.1"]))
    assert "'3.10' and '3.1' would be one number; CONVERT" in told()
    assert columns(saved(["3.10", "3.1"]), "(CONVERT = [A])")["a"] == [3.1, 3.1]
    read(saved(["3.10", "many"]), "(CONVERT = [a])", error="cannot read all of 'a'")


@pytest.mark.parametrize(("cells", "expected"), [(["3.10", "3.1"], None), (["1,2", "3"], None), (["12", "7"], [12, 7])])
def test_blanking_a_stray_types_what_is_left_by_the_same_rules(db, read, cells, expected):
    read(saved([*cells, "-"]))
    db(".nullify t '-'")
    assert db.column("SELECT a FROM t WHERE a IS NOT NULL") == (expected or cells)


def test_codes_do_not_settle_the_decimal_mark(read):
    read("ip;n\n192.168.100.101;1.234\n", error="'1.234' may be")


@settings(max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.from_regex(r"[-+]?[019]{1,3}(\.[01]{0,2})?(e-?[149]0{0,2})?", fullmatch=True), min_size=1, unique=True)
)
def test_different_cells_get_different_finite_values(columns, cells):
    values = list(map(repr, columns(saved(cells))["a"]))
    assert len(set(values)) == len(cells)
    assert not {"inf", "-inf"} & set(values)


@pytest.mark.parametrize("options", ["", "(ENCODING = 'utf-8')"])
@pytest.mark.parametrize("n_rows", [0, 30_000])
def test_a_stray_byte_is_refused_with_its_line(read, options, n_rows):
    content = ("town,n\nZürich,1\n" + "Leeds,2\n" * n_rows).encode() + b"caf\xe9,3\n"
    read(content, options, error=f"line {n_rows + 3} holds the byte 0xE9.*ENCODING")
