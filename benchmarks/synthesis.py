"""Synthetic tables beside chained trees and TabularARGN: how real they look, whether they copy, and what they cost.

python benchmarks/synthesis.py [--argn] [table ...]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from harness import cpu_seconds, print_table
from measures import judge_simulation
from planted import planted_table
from real_tables import DESIGN_TABLES, encode, is_numerical, split_table, stattypes
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from truth import run_tabular_argn

import bayesloom

N_DRAWS, LEAF_ROWS, RARE_BELOW = 20_000, 5, 5


def synthesize(train):
    return bayesloom.synthesize(train, N_DRAWS, stattypes=stattypes(train), report=False, random_state=0).table


def chained_trees(train):
    """synthpop's method: a tree for each column on those before it, and a real value from the leaf reached."""
    rng, real = np.random.default_rng(0), encode(train, train)
    donors = np.empty((N_DRAWS, train.shape[1]), int)
    donors[:, 0] = rng.integers(len(train), size=N_DRAWS)
    for j in range(1, train.shape[1]):
        kind = DecisionTreeRegressor if is_numerical(train.iloc[:, j]) else DecisionTreeClassifier
        tree = kind(min_samples_leaf=LEAF_ROWS, random_state=0).fit(real[:, :j], real[:, j])
        leaves, reached = tree.apply(real[:, :j]), tree.apply(real[donors[:, :j], np.arange(j)])
        order = np.argsort(leaves)
        starts, stops = (np.searchsorted(leaves[order], reached, side) for side in ("left", "right"))
        donors[:, j] = order[rng.integers(starts, stops)]
    return pd.DataFrame({name: train[name].array.take(donors[:, j]) for j, name in enumerate(train)})


def count_rare_labels(train, drawn):
    """Of the labels that only a few fitted rows have, how many are reproduced."""
    counts = {name: column.value_counts() for name, column in train.items() if not is_numerical(column)}
    return sum(each.index[each < RARE_BELOW].isin(drawn[name]).sum() for name, each in counts.items())


def compare(name, with_argn):
    train, test = split_table(name)
    methods = {"bayesloom": synthesize, "Chained trees": chained_trees}
    made = {label: cpu_seconds(partial(method, train)) for label, method in methods.items()}
    if with_argn:
        drawn, seconds = run_tabular_argn(train, test[:10], N_DRAWS)
        made["TabularARGN"] = drawn, seconds["Fitting"]
    for label, (drawn, cpu) in made.items():
        figures = (f"{figure:.2f}" for figure in judge_simulation(train, test, drawn).values())
        yield name, label, *figures, count_rare_labels(train, drawn), f"{cpu:.1f}"


if __name__ == "__main__":
    # The first fit loads or compiles the kernels.
    synthesize(planted_table(200, 4).train)
    names = [word for word in sys.argv[1:] if word != "--argn"] or DESIGN_TABLES
    rows = [row for name in names for row in compare(name, "--argn" in sys.argv)]
    print_table(["Table", "Method", "wrong", "detect", "near", "Rare labels shown", "CPU seconds"], rows)
