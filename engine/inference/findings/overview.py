"""The main findings, in plain sentences. Each figure in one can be checked by a query of the table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.inference.checking import ABOVE_ITS_DRAW
from bayesloom.engine.inference.findings.effects import MEAN, GroupBy
from bayesloom.engine.inference.findings.mistakes import RuleLike
from bayesloom.engine.inference.findings.strength import Strength
from bayesloom.engine.inference.findings.words import count, format_cell, format_estimate, percent, series
from bayesloom.engine.numerics.ranking import descending_order
from bayesloom.engine.protocol import Dataset

TOPICS = ("relations", "rules", "segments", "suspects", "blanks", "trust")
_MOST_RELATIONS, _MOST_RULES, _MOST_SUSPECTS, _MOST_BLANK_COLUMNS = 3, 3, 3, 3
# A relation is worth a sentence if it is this strong. Columns that are as strongly related as the second say the same.
_WORTH_TELLING, _ALIKE = 0.15, 0.9
_GROUPS, _FEWEST_IN_A_GROUP = 4, 10
_LIKELY, _POSSIBLE = 0.5, 0.05


def about_relations(dataset: Dataset, pairs: Strength, rules: Sequence[RuleLike]) -> Iterator[str]:
    """Sentences on the strongest relations, those among the best-connected columns first, with no column twice.

    `pairs` has the strength of every pair, row by row.
    """
    n_variables = len(dataset.variables)
    strengths = pairs.strength.reshape(n_variables, -1) * (1 - np.eye(n_variables))
    centrality = (strengths**2).sum(1)
    coverage = pairs.n_rows.reshape(n_variables, -1) / max(pairs.n_rows.max(), 1)
    scores = strengths * (strengths >= _WORTH_TELLING) * (np.outer(centrality, centrality) * coverage**2) ** 0.125
    # Two labels of a column that has hundreds say little of the table.
    commonness = np.array([_share_in_groups(dataset, j) for j in range(n_variables)])
    scores *= np.outer(commonness, commonness)
    # Two numbers that are so alike are seldom news: more often they are one thing measured twice.
    is_number = np.array([variable.labels is None for variable in dataset.variables])
    scores[np.outer(is_number, is_number) & (strengths >= _ALIKE)] *= 0.6
    # A rule has its own sentence.
    for rule in rules:
        if rule.kind != "order":
            scores[np.ix_(rule.members, rule.members)] = 0
    n_told = 0
    while scores.any() and n_told < _MOST_RELATIONS:
        first, second = map(int, np.unravel_index(scores.argmax(), scores.shape))
        scores[first, second] = scores[second, first] = 0
        if contrasts := [own for pair in ((first, second), (second, first)) if (own := _contrast(dataset, *pair))]:
            yield f"{max(contrasts)[1]} (strength {strengths[first, second]:.2f})."
            is_told = (strengths[[first, second]] >= _ALIKE).any(0) | np.isin(range(n_variables), [first, second])
            scores[is_told] = scores[:, is_told] = 0
            n_told += 1
    if not n_told:
        yield "No relation is clear enough to put in figures" + (", apart from the rules." if rules else ".")


def _share_in_groups(dataset: Dataset, position: int) -> float:
    """The share of a column's rows that have one of the few labels which a sentence can name; 1 for a number."""
    if dataset.variables[position].support is not None:
        return 1.0
    counts = np.bincount((column := dataset.column(position))[np.isfinite(column)].astype(np.intp))
    return float(np.sort(counts)[-_GROUPS:].sum() / max(counts.sum(), 1))


def _contrast(dataset: Dataset, target: int, driver: int) -> tuple[float, str] | None:
    """How well a sentence reads, and the sentence, on the two groups of the driver in which the target differs most."""
    variables = dataset.variables
    table = GroupBy(dataset, target, driver, _GROUPS).table()
    table = table[table["rows"] >= _FEWEST_IN_A_GROUP]
    if table["group"].nunique() < 2:
        return None
    by_outcome = table.groupby("outcome")["data"]
    own = table[table["outcome"] == (outcome := (by_outcome.max() - by_outcome.min()).idxmax())]
    high, low = own.iloc[own["data"].argmax()], own.iloc[own["data"].argmin()]
    if not high["low"] > low["high"]:
        return None
    name, cause = variables[target].name, variables[driver].name
    if is_mean := outcome == MEAN and variables[target].labels is None:
        figures = [format_estimate(variables[target], group["data"]) for group in (high, low)]
        words = f"{name} averages {figures[0]} where {cause} is {high['group']}, and {figures[1]} where it is"
    else:
        words = f"{name} is {outcome} in {percent(high['data'])} of rows where {cause} is {high['group']}, "
        words += f"and in {percent(low['data'])} where it is"
    # A number by a label reads best, and then the wider difference between two rates.
    ease = 2.0 * (is_mean and variables[driver].labels is not None) + (0 if is_mean else high["data"] - low["data"])
    return ease, f"{words} {low['group']}"


def about_rules(dataset: Dataset, rules: Sequence[RuleLike], listed: pd.DataFrame) -> Iterator[str]:
    """Sentences on a few rules, the most exact kinds first, with no column twice. `listed` is the table of all."""
    if listed.empty:
        yield "No exact rule was found among the columns."
        return
    tightness = [_tightness(*map(dataset.column, own.members)) if own.kind == "order" else 0 for own in rules]
    kinds = ["equation", "blank", "lookup", "order", "exclusion"]
    ranked = listed.assign(rank=listed["kind"].map(kinds.index), tightness=tightness)
    # A blank that follows from a number is more often about which rows were measured.
    is_doubtful = [own.kind == "blank" and dataset.variables[own.members[1]].labels is None for own in rules]
    ranked = ranked if all(is_doubtful) else ranked[~np.array(is_doubtful)]
    ranked = ranked.sort_values(["rank", "tightness"], ascending=[True, False], kind="stable")
    chosen: list[int] = []
    for place in ranked.index[np.argsort(ranked.groupby("kind").cumcount().to_numpy(), kind="stable")]:
        if len(chosen) < _MOST_RULES and all({*rules[place].members}.isdisjoint(rules[own].members) for own in chosen):
            chosen.append(place)
    shown = listed.loc[chosen]
    for rule, n_rows, n_exceptions in zip(shown["rule"], shown["rows"], shown["exceptions"], strict=True):
        yield f"{rule}, in " + (f"all but {n_exceptions:,} of" if n_exceptions else "all") + f" {count(n_rows, 'row')}."
    if len(listed) > len(shown):
        yield f"Answers keep these and {count(len(listed) - len(shown), 'other rule')}."


def _tightness(lows: Floats, highs: Floats) -> int:
    """How well an order shows that it is no accident of its columns' units, by ties at many different values.

    Ties at one value are only a floor or a cap that the two share, and two columns that always tie are copies.
    """
    n_tied_values = len(np.unique(lows[lows == highs]))
    return max(min(n_tied_values - 1, int(np.sum(lows < highs))), 0)


def about_segments(summary: pd.DataFrame) -> Iterator[str]:
    """A sentence on each segment in a segmentation's summary."""
    if len(summary) < 2:
        yield "The rows form no distinct groups."
        return
    yield f"The rows fall into {len(summary)} segments. Brackets give the share of the segment, and of the other rows."
    for share, description in zip(summary["share"], summary["description"], strict=True):
        yield f"{percent(share)} of rows: {description}."


def about_suspects(dataset: Dataset, suspects: pd.DataFrame, row_names: Any) -> Iterator[str]:
    """Sentences on how many cells are likely mistakes, and on the likeliest few."""
    likely = suspects[suspects["probability"] >= _LIKELY]
    if likely.empty:
        n_possible = int((suspects["probability"] >= _POSSIBLE).sum())
        others = f", though {count(n_possible, 'cell')} may be worth a look" if n_possible else ""
        yield f"No cell is likely to be a mistake{others}."
        return
    verdict = (
        "are probably mistakes, or else true oddities"
        if len(likely) > 1
        else "is probably a mistake, or else a true oddity"
    )
    yield f"{count(len(likely), 'cell')} {verdict}."
    for row, column, value, expected, _, slip in likely.drop_duplicates("column")[:_MOST_SUSPECTS].itertuples(
        index=False
    ):
        instead = "" if pd.isna(expected) else f", where {format_cell(expected)} was expected"
        cause = "" if pd.isna(slip) else f" ({slip.partition(': ')[0]})"
        yield f"In row {row_names[row]}, {dataset.variables[column].name} is {format_cell(value)}{instead}{cause}."


def blank_shares(dataset: Dataset) -> Floats:
    return np.array([np.mean(~np.isfinite(dataset.column(j))) for j in range(len(dataset.variables))])


def about_blanks(dataset: Dataset, rules: Sequence[RuleLike]) -> Iterator[str]:
    """Sentences on how many cells are blank, and where."""
    shares, n_rows = blank_shares(dataset), len(dataset.rowids)
    if not shares.any():
        yield "No modelled column has a blank."
        return
    n_blank = round(shares.sum() * n_rows)
    yield (
        f"{count(n_blank, 'cell')} {'are' if n_blank > 1 else 'is'} blank, {percent(shares.mean())} of all, "
        f"in {np.count_nonzero(shares):,} of {count(len(shares), 'modelled column')}."
    )
    emptiest = descending_order(shares)[: min(_MOST_BLANK_COLUMNS, np.count_nonzero(shares))]
    if len(emptiest) > 1:
        yield f"The emptiest are {series([f'{dataset.variables[j].name} ({percent(shares[j])})' for j in emptiest])}."
    if ruled := sorted({rule.members[0] for rule in rules if rule.kind == "blank"}):
        which = series([dataset.variables[j].name for j in ruled]) if len(ruled) <= 2 else count(len(ruled), "column")
        yield f"Some blanks in {which} are taken to mean “does not apply”, and are never filled."


def about_trust(dataset: Dataset, differences: pd.DataFrame) -> Iterator[str]:
    """Sentences on how far the models can be trusted, from the table that `check` gives."""
    if differences.empty:
        yield "The models agree with the data: in no group of 20 rows or more is a rate clearly 5 points off."
    else:
        worst = differences.iloc[0]
        rows = f"the {count(worst['n_rows'], 'row')}"
        rows += "" if pd.isna(worst["given"]) else f" where {worst['given']} is {worst['group']}"
        yield f"Checked group by group, the models differ from the data in {count(len(differences), 'place')}."
        if worst["value"] == ABOVE_ITS_DRAW:
            side = "low" if worst["data"] > worst["model"] else "high"
            yield f"Most clearly, they tend to put {worst['name']} too {side} in {rows}."
        else:
            rates = f"{percent(worst['data'])} have {worst['name']} {worst['value']}"
            yield f"Most clearly: of {rows}, {rates}, and the models give {percent(worst['model'])}."
    units, noun = (dataset.rowids, "row") if dataset.groups is None else (np.unique(dataset.groups), "group")
    if len(units) < 1000:
        margin = f"{100 / np.sqrt(len(units)):.0f} points"
        yield f"With {count(len(units), noun)}, a rate is uncertain by up to {margin}, and by more in a part of them."
    yield "A relation here need not be a cause."
