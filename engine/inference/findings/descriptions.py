"""Describing groups of rows, such as clusters, by the few conditions that best set each apart.

A trait is a condition on one column. It is given with the share of the group that meets it and that of the other rows,
both among the rows that have the column. A group's later traits are chosen to tell it from the rows that meet its
earlier ones too.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.inference.consensus import consensus_clusters, consensus_views
from bayesloom.engine.inference.findings.words import format_value, percent, series
from bayesloom.engine.numerics.ranking import descending_order, descending_ranks
from bayesloom.engine.protocol import Dataset, Ensemble
from bayesloom.engine.running.progress import steps
from bayesloom.engine.variables.variable import BLANK, Variable

NOTHING_APART = "no one column sets it apart"
_MOST_LISTED_LABELS, _MOST_LABELS, _N_QUANTILES = 3, 200, 20
# Traits are chosen on about this many rows, and on at least the second of each group.
_ROWS, _ROWS_OF_A_GROUP = 8000, 150
# A trait holds for this share of its group, and for this much less of the other rows.
_LEAST_SHARE, _LEAST_CONTRAST = 0.5, 0.2
# What a trait must gain in contrast for each further label or bound.
_LENGTH_PENALTY = 0.1
# What an earlier trait leaves of the weight of the other rows that fail it.
_ALREADY_TOLD_APART = 0.1
# Later traits are sought among this many of the columns that were best for the first.
_SHORTLISTED = 12


class _Trait(NamedTuple):
    """A condition on one column, and how well it sets a group apart."""

    score: float
    # Which of its column's bins meet it.
    bins: Bools


class _TraitColumn:
    """A variable's values in bins: its commonest labels, or runs of numbers. The last two are for others and blanks."""

    def __init__(self, variable: Variable, values: Floats) -> None:
        self._variable, self._is_ordered = variable, variable.support is not None
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if not self._is_ordered:
            self._starts = np.sort(distinct[descending_order(counts)[:_MOST_LABELS]])
        elif len(distinct) <= _N_QUANTILES:
            self._starts = distinct
        else:
            ranks = np.arange(1, _N_QUANTILES) / _N_QUANTILES * counts.sum()
            cuts = _round_cuts(variable, distinct, np.unique(np.searchsorted(counts.cumsum(), ranks, "right")))
            self._starts = np.union1d(distinct[: 1 + (distinct[0] == BLANK)], cuts[np.isfinite(cuts)])
        self._is_exact = len(self._starts) == len(distinct)
        self.n_bins = len(self._starts) + 2

    def bins(self, values: Floats) -> Ints:
        """Each value's bin."""
        places = np.searchsorted(self._starts, values, "right") - 1
        if self._is_ordered:
            places = places.clip(0)
        else:
            places = np.where(np.append(self._starts, np.nan)[places] == values, places, len(self._starts))
        return np.where(np.isnan(values), self.n_bins - 1, places)

    def best_trait(self, inside: Floats, outside: Floats, rivals: Floats) -> _Trait:
        """The condition on this column that best sets a group apart.

        The arguments give the weight in each bin: of the group, of the other rows, and of those not yet told apart from
        it.
        """
        coverage = inside[:-1].sum() / max(inside.sum(), 1e-300)
        shares = np.array([own[:-2] / max(own[:-1].sum(), 1e-300) for own in (inside, outside, rivals)])
        options, prices = (
            self._candidate_ranges if self._is_ordered else self._candidate_label_sets(shares[0] - shares[2])
        )
        within, without, rivalling = shares @ options.T
        is_telling = (within >= _LEAST_SHARE) & (within - without >= _LEAST_CONTRAST) & (outside[:-1].sum() > 0)
        scores = np.where(is_telling, coverage * (within - rivalling) - _LENGTH_PENALTY * prices, 0)
        if not len(scores):
            return _Trait(0.0, np.zeros(self.n_bins, bool))
        return _Trait(scores.max(), np.append(options[scores.argmax()], [False, False]))

    @cached_property
    def _candidate_ranges(self) -> tuple[Bools, Ints]:
        """The bins of each range, and 1 if it needs two bounds. A modelled blank is in no range of numbers."""
        places, first = np.arange(len(self._starts)), int(self._starts[:1].tolist() == [BLANK])
        lows, highs = np.triu_indices(len(places))
        is_sound = (lows >= first) | (highs == lows)
        lows, highs = lows[is_sound], highs[is_sound]
        has_two_ends = (lows > first) & (highs < len(places) - 1) & ~((lows == highs) & self._is_exact)
        return (places >= lows[:, None]) & (places <= highs[:, None]), has_two_ends.astype(np.intp)

    def _candidate_label_sets(self, excess: Floats) -> tuple[Bools, Ints]:
        """The bins of the one, two and three labels with most excess, and how many labels each has beyond the first."""
        sizes = np.arange(min(_MOST_LISTED_LABELS, len(excess)))
        return descending_ranks(excess) <= sizes[:, None], sizes

    def words(self, bins: Bools) -> str:
        """The condition that these bins stand for, as text."""
        variable, places = self._variable, np.flatnonzero(bins).tolist()
        first, last = (format_value(variable, self._starts[place]) for place in (places[0], places[-1]))
        is_lowest = places[0] == 0 or self._starts[places[0] - 1] == BLANK
        if not self._is_ordered or first == "blank" or (self._is_exact and len(places) == 1):
            values = [format_value(variable, self._starts[place]) for place in places]
            return f"{variable.name} is {series(values, 'or')}"
        if places[-1] == len(self._starts) - 1 and not is_lowest:
            return f"{variable.name} is at least {first}"
        if self._is_exact or places[-1] == len(self._starts) - 1:
            is_all = places[-1] == len(self._starts) - 1
            return f"{variable.name} is " + (
                "not blank" if is_all else f"at most {last}" if is_lowest else f"{first} to {last}"
            )
        end = format_value(variable, self._starts[places[-1] + 1])
        return f"{variable.name} is " + (f"under {end}" if is_lowest else f"from {first} to under {end}")


def _round_cuts(variable: Variable, distinct: Floats, places: Ints) -> Floats:
    """For each of some of the values, a number near it that has few digits."""
    cuts = distinct[places[(places > 0) & (places < len(distinct))]]
    support = variable.support
    assert support is not None
    if variable.stattype not in ("numerical", "magnitude", "counts") or support.calendar or len(cuts) < 2:
        return cuts
    with np.errstate(invalid="ignore"):
        units = 10.0 ** np.floor(np.log10(np.gradient(cuts)))
        rounded = np.array([float(f"{cut:.12g}") for cut in np.round(cuts / units) * units])
    return np.where((units > support.step) & (rounded > distinct[0]), support.round(rounded), cuts)


def describe_groups(
    dataset: Dataset, groups: Floats, n_groups: int, chosen: Sequence[int], most_traits: int = 3
) -> pd.DataFrame:
    """For each group, from 0: its `rows`, its `share` of all, and a `description` by the `chosen` variables.

    `groups` is NaN for a row that is in none. The shares are weighted if the rows are.
    """
    dataset, codes = dataset.take(~np.isnan(groups)), groups[~np.isnan(groups)].astype(np.intp)
    weights = np.ones(len(codes)) if dataset.weights is None else dataset.weights
    sizes, totals = np.bincount(codes, minlength=n_groups), np.bincount(codes, weights, n_groups)
    chances = np.minimum(max(_ROWS / max(n_groups, 1), _ROWS_OF_A_GROUP) / np.maximum(sizes, 1), 1)[codes]
    sample = np.flatnonzero(np.random.default_rng(0).random(len(codes)) < chances)
    values = [dataset.column(j)[sample] for j in chosen]
    columns = [_TraitColumn(dataset.variables[j], own) for j, own in zip(chosen, values, strict=True)]
    binned = [column.bins(own) for column, own in zip(columns, values, strict=True)]

    sampled, scaled = codes[sample], (weights / chances)[sample]

    def by_group(column: _TraitColumn, own: Ints, bins: Ints, amounts: Floats) -> tuple[Floats, Floats]:
        """For each group and bin, the weight inside the group and outside it."""
        inside = _weights_by_bin(own * column.n_bins + bins, amounts, n_groups * column.n_bins)
        inside = inside.reshape(n_groups, column.n_bins)
        return inside, np.maximum(inside.sum(0) - inside, 0)

    @cache
    def in_all_rows(place: int) -> tuple[Floats, Floats]:
        return by_group(columns[place], codes, columns[place].bins(dataset.column(chosen[place])), weights)

    tables = [by_group(column, sampled, bins, scaled) for column, bins in zip(columns, binned, strict=True)]
    descriptions = []
    for group in steps(range(n_groups)):
        sides, clauses = [(inside[group], outside[group]) for inside, outside in tables], []
        for place, bins in _choose_traits(columns, binned, sides, scaled * (sampled != group), most_traits):
            within, without = (
                round(side[group, bins].sum() / side[group, :-1].sum(), 12) for side in in_all_rows(place)
            )
            clauses.append(f"{columns[place].words(bins)} ({percent(within)} vs {percent(without)})")
        descriptions.append("; ".join(clauses) or NOTHING_APART)
    shares = totals / max(totals.sum(), 1e-300)
    return pd.DataFrame({"rows": sizes, "share": shares, "description": pd.Series(descriptions, dtype="string")})


def describe_clusters(ensemble: Ensemble, dataset: Dataset, context: int) -> pd.DataFrame:
    """Each `cluster` that the models agree on in the view of `context`, described by the variables of that view."""
    clusters, views = consensus_clusters(ensemble, dataset.rowids, context).groups, consensus_views(ensemble).groups
    n_clusters, members = int(np.nanmax(clusters, initial=-1)) + 1, np.flatnonzero(views == views[context]).tolist()
    return describe_groups(dataset, clusters, n_clusters, members).rename_axis("cluster").reset_index()


def _choose_traits(
    columns: Sequence[_TraitColumn],
    binned: Sequence[Ints],
    sides: Sequence[tuple[Floats, Floats]],
    rivals: Floats,
    most: int,
) -> list[tuple[int, Bools]]:
    """Choose a group's traits greedily, giving each one's column, by its place, and its bins.

    `sides` has each column's weights by bin, in the group and outside it. `rivals` has each row's, or 0 for a member.
    """
    traits = {
        place: columns[place].best_trait(inside, outside, outside) for place, (inside, outside) in enumerate(sides)
    }
    chosen: list[tuple[int, Bools]] = []
    while traits:
        best, *others = sorted(traits, key=lambda place: -traits[place].score)
        if traits[best].score < _LEAST_CONTRAST / 2:
            break
        if any(np.array_equal(traits[best].bins[binned[best]], bins[binned[place]]) for place, bins in chosen):
            del traits[best]
            continue
        chosen.append((best, traits[best].bins))
        if len(chosen) == most:
            break
        is_blank = binned[best] == columns[best].n_bins - 1
        rivals = rivals * np.where(traits[best].bins[binned[best]] | is_blank, 1, _ALREADY_TOLD_APART)
        traits = {
            place: columns[place].best_trait(
                *sides[place], _weights_by_bin(binned[place], rivals, columns[place].n_bins)
            )
            for place in others[:_SHORTLISTED]
            if traits[place].score > 0
        }
    return chosen


def _weights_by_bin(bins: Ints, weights: Floats, n_bins: int) -> Floats:
    return np.bincount(bins, weights, n_bins).astype(np.float64)
