"""Finding the units, such as people, that have several rows each. Those are what a synthetic table must hide."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.variables.bounds import holds_years_or_dates
from bayesloom.engine.variables.guess import names_individuals
from bayesloom.engine.variables.support import Support
from bayesloom.engine.variables.values import as_numbers, factorize, holds_numbers, holds_times
from bayesloom.engine.variables.variable import Variable

# By content alone, a product with its price is like a person with a salary. So names only clear a column of suspicion,
# and one that is missing here costs some detail, but gives nobody away.
_CATEGORY_NAME = re.compile(
    r"""(^|_)(airline|airport|brand|breed|carrier|categor(y|ie)|cit(y|ie)|class|color|colour|count(r?y|r?ie)|currency
    |date|day|department|dest|destination|diagnosis|district|drug|genre|hour|industry|item|language|make|manufacturer
    |model|month|occupation|origin|plan|product|province|quarter|region|sector|sku|species|state|station|store|town
    |type|variety|week|year)s?(_?(name|code|id))?$""",
    re.VERBOSE,
)
# A key is likelier a category if it has few values (there are twelve months), or many rows of each.
# Then only a detailed profile makes it a key of units, and nothing does if both are so.
_FEWEST_UNITS, _FEWEST_USUAL_UNITS, _MOST_USUAL_ROWS = 6, 13, 100
# Cohen's kappa, between rows of one unit, of a column that is fixed but for a few slips; and of one that has none.
_NEARLY_FIXED, _FIXED = 0.9, 0.99
# The number of pairs of rows that chance would have made differ, or agree, before it means anything that none do.
_TELLING_PAIRS = 15
# A column follows from a number, as an age group does from an age, if it is this alike at neighbouring values.
_SMOOTH = 0.5
# A key that is made of several columns is grown from each of the most detailed, by columns with at least this kappa.
_MOST_SEEDS, _MOST_KEY_COLUMNS, _PROMISING = 5, 4, 0.05
# Numbers are amounts, and no codes, if they lie this far apart on average.
_SCATTERED = 20
_MOST_ROWS, _MOST_PAIRS = 20_000, 2_000

ColumnReader = Callable[[int], "pd.Series[Any]"]


@dataclass(frozen=True, eq=False)
class Units:
    """One way in which a table's rows belong together. Columns go by position."""

    # Each row's unit, numbered from 0.
    of_row: Ints
    # The columns that name the units, if any do.
    keys: frozenset[int]
    # The other columns that have one value in each unit.
    fixed: frozenset[int]
    # If not, the units only count towards rarity, and their rows are drawn one by one.
    are_drawn_whole: bool = True

    @property
    def n_units(self) -> int:
        return int(self.of_row.max()) + 1


def find_units(
    names: Sequence[str],
    column_of: ColumnReader,
    variables: Mapping[int, Variable],
    groups: Ints | None,
    skipped: int | None,
) -> list[Units]:
    """Find each kind of unit that has several rows, the one with most fixed columns of its own first.

    Declared `groups` are taken as they are. The `skipped` column, of weights, is left out of the search.
    """
    if column_of(0).empty:
        return []
    search = _UnitSearch(names, column_of, variables, skipped)
    found = search.find() if groups is None else [search.describe(groups)]
    # What is fixed for a customer is so for each of their orders too, but is the customer's own.
    claimed, n_own = set[int](), []
    for units in (found := sorted(found, key=lambda units: units.n_units)):
        n_own.append(len((units.fixed - claimed) & variables.keys()) if units.are_drawn_whole else -1)
        claimed |= units.fixed | units.keys
    return [found[place] for place in np.argsort(np.negative(n_own), kind="stable")]


def count_units(codes: Ints, n_codes: int, all_units: Sequence[Units]) -> Ints:
    """How many units have each code, by whichever kind of unit gives the fewest. Negative codes are not counted."""
    is_counted = codes >= 0
    counts = np.bincount(codes[is_counted], minlength=n_codes)
    for units in all_units:
        pairs = np.unique(units.of_row[is_counted].astype(np.int64) * n_codes + codes[is_counted])
        counts = np.minimum(counts, np.bincount(pairs % max(n_codes, 1), minlength=n_codes))
    return counts


class _Column(NamedTuple):
    """What the search knows of a column, from its sample of rows."""

    # Each cell's rank among the distinct values, or -1 for a blank.
    codes: Ints
    is_number: bool
    # It holds labels, or whole numbers that were given out in turn, and so could name units.
    is_key_like: bool
    # It holds other numbers, even if so few that they were taken for labels.
    is_amount: bool
    is_category: bool
    is_personal: bool


def _read_column(name: str, cells: "pd.Series[Any]", variable: Variable | None) -> _Column:
    cells = cells if variable is None else variable.parsed(cells)
    is_number = holds_numbers(cells) or holds_times(cells) if variable is None else variable.labels is None
    is_category = bool(_CATEGORY_NAME.search(re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").lower()))
    is_key_like = not is_number
    codes: Ints
    if is_number:
        codes, values = pd.factorize(as_numbers(cells, name), sort=True)
        if len(values) > 1 and np.isfinite(values).all():
            gap = np.diff(values).min()
            is_dense, is_whole = len(values) * gap >= np.ptp(values) / 2, not (values % 1).any()
            is_time = holds_times(cells) or (is_whole and holds_years_or_dates(Support(step=1), values))
            # Dates that fill their span are a calendar. Scattered ones may be birthdays.
            is_category |= is_time and is_dense
            is_key_like = is_dense and is_whole and gap == 1 and not is_time
    else:
        codes = _label_codes(cells)
    is_named = (variable is None or variable.guessed or not is_number) and not is_category
    is_personal = is_named and names_individuals(name, codes.max() + 1)
    is_amount = not is_personal and (not is_key_like if is_number else _holds_scattered_numbers(cells))
    return _Column(codes, is_number, is_key_like or is_personal, is_amount, is_category, is_personal)


def _holds_scattered_numbers(cells: "pd.Series[Any]") -> bool:
    """Whether labels are several numbers that lie far apart, as a few people's salaries do."""
    values = np.unique(as_numbers(cells.dropna(), "")) if holds_numbers(cells) else np.empty(0)
    return len(values) >= _FEWEST_UNITS and bool(np.ptp(values) > _SCATTERED * len(values))


def _label_codes(cells: "pd.Series[Any]") -> Ints:
    """A code for each cell, or -1 for a blank. Lists and the like count as blank."""
    try:
        return factorize(cells, "")[0]
    except Error:
        return np.full(len(cells), -1)


def _partition(columns: Sequence[Ints]) -> Ints:
    """Number the combinations of some columns' codes, in their order. A row with a blank is a unit by itself."""
    combined = np.zeros(len(columns[0]), np.int64)
    for codes in columns:
        combined = np.unique(combined * (codes.max() + 2) + codes + 1, return_inverse=True)[1]
    has_blank = np.any([codes < 0 for codes in columns], axis=0)
    return np.unique(np.where(has_blank, len(combined) + has_blank.cumsum(), combined), return_inverse=True)[1]


def _share_of_loners(of_row: Ints) -> float:
    """The share of units that have a single row."""
    return float(np.mean(np.bincount(of_row) == 1))


def _chance_of_agreeing(codes: Ints) -> float:
    """The probability that two different rows have the same code."""
    counts = np.bincount(codes)
    return float(counts @ (counts - 1) / max(len(codes) * (len(codes) - 1), 1))


class _Agreement(NamedTuple):
    """For each column, how pairs of rows of one unit compare, where both have a value."""

    kappa: Floats
    # The column has one value in each unit, or never the same one twice, and that is beyond chance.
    is_fixed: Bools
    is_never_repeated: Bools


class _UnitSearch:
    """Looks, in a sample of a table's rows, for keys within which other columns are fixed."""

    def __init__(
        self, names: Sequence[str], column_of: ColumnReader, variables: Mapping[int, Variable], skipped: int | None
    ) -> None:
        self._column_of, n_rows = column_of, len(column_of(0))
        self._rows = np.random.default_rng(0).permutation(n_rows)[:_MOST_ROWS]
        columns = [_read_column(name, column_of(j).iloc[self._rows], variables.get(j)) for j, name in enumerate(names)]
        codes, *traits = map(np.array, zip(*columns, strict=True))
        self._is_number, self._is_key_like, self._is_amount, self._is_category, self._is_personal = traits
        self._codes: Ints = np.ascontiguousarray(codes.T)
        if skipped is not None:
            self._codes[:, skipped] = -1
        self._n_values = self._codes.max(0) + 1
        self._chance = np.array([_chance_of_agreeing(each[each >= 0]) for each in self._codes.T])

    def find(self) -> list[Units]:
        """Each kind of unit that one column shows; failing those, the units of a panel, or of a key of several."""
        singles = {j: self._agreement(self._sampled([j])) for j in range(len(self._chance)) if self._could_be_key([j])}
        # A product's price and a city's population are no more personal than the product or the city.
        is_cleared = self._is_category.copy()
        for j, agreement in singles.items():
            if self._is_category[j]:
                is_cleared |= agreement.is_fixed & (agreement.kappa >= _FIXED) & ~self._is_personal
        suspects = sorted((j for j in singles if not is_cleared[j]), key=lambda j: not self._is_key_like[j])
        keys, covered = list[list[int]](), set[int]()
        for j in suspects:
            is_named = self._is_personal[j] and (
                self._n_values[j] >= _FEWEST_USUAL_UNITS or singles[j].is_fixed.sum() > 1
            )
            if j not in covered and (is_named or self._has_profile([j], singles[j], is_cleared)):
                keys.append([j])
                covered |= {k for k in singles if singles[j].is_fixed[k] and singles[k].is_fixed[j]}
        keys = keys or [[j] for j in suspects if self._is_panel_key(j, singles[j])][:1]
        keys = keys or list(islice(self._grown_keys(is_cleared), 1))
        found = [self.describe(self._unsampled(key)) for key in keys]
        return [replace(units, are_drawn_whole=self._is_worth_drawing_whole(units)) for units in found]

    def _is_worth_drawing_whole(self, units: Units) -> bool:
        """Whether the table is one of repeated measurements, or its few repeated units have a profile to hide.

        A number that mostly does not recur, such as a loan's instalment, may only be fixing others by a formula.
        """
        has_profile = len(units.fixed) > 1 or bool(self._is_number[list(units.fixed)].any())
        return _share_of_loners(units.of_row) < 1 / 2 or (bool(units.keys) and has_profile)

    def describe(self, of_row: Ints) -> Units:
        """The units with the columns that name them, and those that are fixed within them."""
        sampled = np.unique(of_row[self._rows], return_inverse=True)[1]
        first, second = self._pairs(sampled)
        # Being blank must be fixed too, if a column is to be drawn once for each unit.
        chance = np.array([_chance_of_agreeing(codes + 1) for codes in self._codes.T])
        is_fixed = (first != second).sum(0) <= (1 - _NEARLY_FIXED) * (1 - chance) * len(first)
        is_fixed &= (1 - chance) * len(first) >= _TELLING_PAIRS
        keys = {j for j in np.flatnonzero(self._is_key_like).tolist() if self._is_one_to_one(j, sampled)}
        return Units(of_row, frozenset(keys), frozenset(np.flatnonzero(is_fixed).tolist()) - keys)

    def _sampled(self, key: Sequence[int]) -> Ints:
        """The sampled rows' units under a key."""
        return _partition([self._codes[:, j] for j in key])

    def _unsampled(self, key: Sequence[int]) -> Ints:
        return _partition([_label_codes(self._column_of(j)) for j in key])

    def _pairs(self, sampled: Ints) -> tuple[Ints, Ints]:
        """The codes of two rows of one unit, for a spread of such pairs. Each is shaped (n_pairs, n_columns)."""
        order = np.argsort(sampled, kind="stable")
        places = np.flatnonzero(np.diff(sampled[order]) == 0)
        places = places[:: len(places) // _MOST_PAIRS + 1]
        return self._codes[order[places]], self._codes[order[places + 1]]

    def _agreement(self, sampled: Ints) -> _Agreement:
        first, second = self._pairs(sampled)
        is_compared = (first >= 0) & (second >= 0)
        n_pairs, n_agreeing = is_compared.sum(0), (is_compared & (first == second)).sum(0)
        # The rows that have a partner may be more alike than the others, so they are also compared with strangers.
        strangers = second[np.random.default_rng(0).permutation(len(second))]
        n_differing = (is_compared & (strangers >= 0) & (first != strangers)).sum(0)
        by_chance = n_pairs * self._chance
        kappa = (n_agreeing - by_chance) / np.maximum(n_pairs - by_chance, 1)
        is_fixed = (kappa >= _NEARLY_FIXED) & (np.minimum(n_pairs - by_chance, n_differing) >= _TELLING_PAIRS)
        return _Agreement(kappa, is_fixed, (n_agreeing == 0) & (by_chance >= _TELLING_PAIRS))

    def _could_be_key(self, key: Sequence[int]) -> bool:
        """Whether some columns' values recur, and yet are many. A number that many rows share is a mere default."""
        codes = self._codes[:, key[0]] if len(key) == 1 else self._sampled(key)
        most_shared = 1.0 if len(key) == 1 and self._is_key_like[key[0]] else 1.5 / _FEWEST_UNITS
        return codes.max() + 1 >= _FEWEST_UNITS and 0 < _chance_of_agreeing(codes[codes >= 0]) <= most_shared

    def _has_few_rows_each(self, key: Sequence[int]) -> bool:
        """Whether that is so of the unit of a typical row, among the rows that have a key."""
        of_row = self._unsampled(key)[np.all([self._column_of(j).notna() for j in key], axis=0)]
        return bool(np.median(np.bincount(of_row)[of_row]) <= _MOST_USUAL_ROWS)

    def _is_one_to_one(self, position: int, sampled: Ints) -> bool:
        """Whether a column has nearly as many values as there are units that have one, and one in each of them."""
        is_filled = self._codes[:, position] >= 0
        codes, units = self._codes[is_filled, position], sampled[is_filled]
        n_pairs = len(np.unique(units * len(sampled) + codes))
        return n_pairs > 1 and min(self._n_values[position], len(np.unique(units))) >= _NEARLY_FIXED * n_pairs

    def _has_profile(self, key: Sequence[int], agreement: _Agreement, is_cleared: Bools) -> bool:
        """Whether other columns are fixed within a key, as a person's attributes are, and say more than it does."""
        sampled = self._sampled(key)
        fixed = [j for j in np.flatnonzero(agreement.is_fixed).tolist() if j not in key]
        # Another name for the key is no attribute.
        fixed = [j for j in fixed if self._is_amount[j] or not self._is_one_to_one(j, sampled)]
        if len(key) > 1 or self._is_number[key[0]]:
            fixed = [j for j in fixed if not is_cleared[j] and not self._follows_smoothly(j, sampled)]
        if len(key) > 1:
            fixed = [j for j in fixed if not any(self._agreement(self._sampled([k])).is_fixed[j] for k in key)]
        is_detailed = len(fixed) > 1 and bool((self._is_number | self._is_amount)[fixed].any())
        is_many = len(np.unique(sampled[(self._codes[:, key] >= 0).all(1)])) >= _FEWEST_USUAL_UNITS
        return bool(fixed) and is_detailed + is_many + self._has_few_rows_each(key) >= 2

    def _follows_smoothly(self, position: int, sampled: Ints) -> bool:
        """Whether a fixed column is much the same in units whose keys are neighbours, as a function of them is."""
        codes = self._codes[np.unique(sampled, return_index=True)[1], position]
        codes = codes[codes >= 0]
        if self._is_number[position]:
            return bool(np.mean(np.diff(codes) ** 2.0) <= 2 * (1 - _SMOOTH) * codes.var()) if len(codes) > 1 else True
        return bool(np.count_nonzero(np.diff(codes)) <= (1 - _SMOOTH) * (1 - _chance_of_agreeing(codes)) * len(codes))

    def _is_panel_key(self, position: int, agreement: _Agreement) -> bool:
        """Whether each label is measured once on each occasion: a time or other number recurs, but never within it."""
        has_occasions = (agreement.is_never_repeated & self._is_number).any()
        # Occasions are numbered in turn as well, but nothing is fixed within them.
        is_key = not self._is_number[position] or (self._is_key_like[position] and agreement.is_fixed.sum() > 1)
        is_many = self._n_values[position] >= _FEWEST_USUAL_UNITS
        return bool(has_occasions and is_key and is_many and self._has_few_rows_each([position]))

    def _grown_keys(self, is_cleared: Bools) -> Iterator[list[int]]:
        """Keys of several columns, such as an age and a height, for units that no one column tells apart."""
        is_usable = ~is_cleared & (self._chance > 0) & (self._chance < 1)
        for seed in sorted(np.flatnonzero(is_usable).tolist(), key=lambda j: self._chance[j])[:_MOST_SEEDS]:
            key, agreement = [seed], self._agreement(self._sampled([seed]))
            while len(key) < _MOST_KEY_COLUMNS:
                promise = np.where(is_usable & (agreement.kappa < _NEARLY_FIXED), agreement.kappa, 0)
                if promise.max() < _PROMISING:
                    break
                key = [*key, int(promise.argmax())]
                agreement = self._agreement(self._sampled(key))
                has_profile = self._could_be_key(key) and self._has_profile(key, agreement, is_cleared)
                # Where many combinations are seen only once, the others recur by coincidence.
                if has_profile and _share_of_loners(self._unsampled(key)) < 1 / 4:
                    yield key
