"""Two-digit years get the century that a reader would give them, or a question."""

import datetime

import numpy as np
import pytest

from bayesloom.engine.store.files.centuries import full_years, plausible_starts


def readings(years):
    """Each set of years that the digits of these may mean, as seen from 2027."""
    digits = np.unique(np.array(years) % 100)
    return [set(full_years(digits, start)) for start in plausible_starts(digits, 2027)]


@pytest.mark.parametrize(
    "years",
    [
        [1950, 1962, 1985],
        [1950, 1985, 2010],
        [1969, 2025],
        [1970, 2024, 2025],
        [2025, 2026, 2028],
        range(1915, 1991),
        range(1928, 2006),
        range(1935, 2027),
    ],
)
def test_years_that_need_no_question(years):
    assert readings(years) == [set(years)]


@pytest.mark.parametrize(
    "years",
    [
        [1950, 1962],
        [2050, 2062],
        [1928, 1985, 2005],
        [1935, 1985, 2020],
        range(1920, 1966),
        range(1995, 2036),
        range(2025, 2056),
        range(1928, 2028),
        [*range(1945, 1971), *range(2015, 2027)],
    ],
)
def test_a_doubt_offers_the_true_years(years):
    assert len(readings(years)) > 1
    assert set(years) in readings(years)


def test_no_sample_of_adults_is_silently_born_in_the_future():
    rng = np.random.default_rng(0)
    for n_people in [1, 2, 3, 10, 100] * 100:
        years = rng.integers(1930, 2009, n_people)
        assert len(found := readings(years)) > 1 or found == [set(years)]


def test_birth_dates_in_a_file(read, told):
    assert read("born,x\n25.03.50,1\n14.07.62,2\n,3\n30.01.85,4\n").born.dropna().dt.year.tolist() == [1950, 1962, 1985]
    assert "read as 1950 to 1985" in told()


def test_each_column_takes_its_own_century(read):
    content = "born,due,seen\n25.03.60,25.03.60,25.03.24\n14.07.62,14.07.65,14.07.1924\n"
    read(content, error=r"'born' .* 1960 to 1962 or 2060 to 2062.*YEARS_FROM = \[\(\"born\", 1900\)\]")
    table = read(content, "(YEARS_FROM = [(Born, 1900), (due, 2000)])")
    assert [table[name].dt.year.tolist() for name in table] == [[1960, 1962], [2060, 2065], [2024, 1924]]
    assert read(content, "(YEARS_FROM = 1969)").born[0] == datetime.datetime(2060, 3, 25)
    read(content, "(YEARS_FROM = [(burn, 1900)])", error="Did you mean 'born'")
    read(content, "(YEARS_FROM = 19)", error="a year such as 1900")


def test_blanking_a_stray_guesses_no_century(db, read):
    read("born,x\n25.03.60,1\n14.07.62,2\n-,3\n")
    db(".nullify t '-'")
    assert db.column("SELECT born FROM t WHERE born IS NOT NULL") == ["25.03.60", "14.07.62"]
