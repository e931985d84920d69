import numpy as np
import pandas as pd
import pytest

import bayesloom
from bayesloom.engine.store.blobs import variable_from_bytes, variable_to_bytes
from bayesloom.engine.variables.stattypes import describe


@pytest.mark.parametrize(
    ("stattype", "values", "low", "high", "step"),
    [
        ("numerical", [-1.5, 2.123456], -np.inf, np.inf, 0),
        ("numerical", [3, 90], 0, np.inf, 1),
        ("numerical", [0.1, 0.95], 0, 1, 0.01),
        ("magnitude", [1, 5], 1, np.inf, 1),
        ("counts", [0, 5], 0, np.inf, 1),
        ("numericalranged(-5, 5)", [0, 1], -5, 5, 1),
        ("cyclic", [0, 23], 0, 24, 1),
        ("cyclic", [1, 12], 1, 13, 1),
        ("cyclic", [1, 7], 1, 8, 1),
        ("cyclic", [0, 360], 0, 360, 1),
        ("cyclic", [-179.5, 170.25], -180, 180, 0),
        ("cyclic", [0.1, 6.2], 0, 2 * np.pi, 0),
        ("cyclic(12)", [3, 12], 1, 13, 1),
        ("CYCLIC(-0.5, 0.5)", [0.1], -0.5, 0.5, 0),
    ],
)
def test_supports(stattype, values, low, high, step):
    assert describe("a", stattype, pd.Series(values), 0).support[:3] == (low, high, step)


@pytest.mark.parametrize(
    "order",
    [
        ["Low", "medium", "very_high"],
        ["[0-10)", "[20-30)", "[100-110)"],
        ["under 18", "18-24", "25-64", "65+"],
        ["<$1,000", "$1,000 to $9,999", "$10,000+"],
        ["-10 to -5", "-5 to 0", "0 to 5"],
        ["Mon", "Tue", "Sun"],
        [2, 10, 33],
    ],
)
def test_an_ordinal_finds_its_order(order):
    assert list(describe("a", "ordinal", pd.Series(order[::-1]), 0).labels) == order


@pytest.mark.parametrize(
    ("stattype", "values"),
    [
        ("nominal('z')", pd.Series(["b", None, "a"])),
        ("nominal", pd.Series([2**64 - 1, 3], dtype="uint64")),
        ("nominal", pd.Series(pd.to_datetime(["2020-01-01 00:00:00.000000001", None]))),
        ("unbounded_nominal", pd.Series([2**60 + 1, None, 3], dtype="Int64")),
        ("ordinal", pd.Series(pd.Categorical(["b", "a"], ["b", "c", "a"], ordered=True))),
        ("boolean", pd.Series([True, True])),
        ("datetime", pd.Series(pd.to_datetime(["1700-01-01 10:30", None], utc=True).as_unit("us"))),
        ("counts", pd.Series([1, 2], dtype="int8")),
    ],
)
@pytest.mark.parametrize("informative_blanks", [False, True])
def test_a_stored_variable_encodes_and_decodes_its_column(stattype, values, informative_blanks):
    first = describe("a", stattype, values, 7, informative_blanks)
    stored = variable_from_bytes("a", first.stattype, 7, variable_to_bytes(first))
    assert stored.extends(first)
    assert stored.support == first.support
    np.testing.assert_array_equal(stored.encode(values), first.encode(values))
    pd.testing.assert_series_equal(stored.decode(stored.encode(values)), values, check_names=False)


def test_whole_numbers_stay_within_their_dtype():
    variable = describe("a", "numerical", pd.Series([1, 100], dtype="int8"), 0)
    assert variable.decode(np.array([300.0, -300.0])).tolist() == [127, -128]


def test_a_stattype_is_never_run_as_code():
    with pytest.raises(bayesloom.Error, match="Cannot read"):
        describe("a", "cyclic(print(1))", pd.Series([1]), 0)
