import pandas as pd
import pytest

from bayesloom.widgets.text import column_texts


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([39.1, 42.0, None], ["39.1", "42.0", ""]),
        ([181.0, 190.0], ["181", "190"]),
        ([17.2249, 0.93333, 25.0], ["17.22", "0.93", "25.00"]),
        ([0.00004, 12.5, 30.0], ["4e-05", "12.5", "30"]),
        ([2.5e9, 2008.0], ["2,500,000,000", "2008"]),
        (pd.array([82442376, None]), ["82442376", ""]),
    ],
)
def test_a_columns_numbers_line_up_and_none_is_rounded_away(values, texts):
    assert column_texts(pd.Series(values)) == texts
