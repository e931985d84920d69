"""Tables drawn from a known cross-categorization, so that a fit can be compared with the truth.

Columns are dealt into views. Each view clusters the rows in its own way, and a cell depends only on its row's cluster.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from real_tables import N_SCORED_ROWS
from scipy import special, stats

LABELS = np.array(["a", "b", "c", "d", "e"], dtype=object)
# The centres' standard deviation, where that within a cluster is 1.
SEPARATION = 1.5
# Dirichlet concentrations: clusters are of like sizes, and each favours a label or two.
SIZE_CONCENTRATION, LABEL_CONCENTRATION = 5.0, 0.5


class PlantedTable(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    # The test rows' mean log-density under the distribution that they came from, in nats.
    true_score: float
    # Each column's view. A noise column has one to itself.
    true_views: dict[str, int]


class View:
    """A clustering of the rows, which draws columns and keeps the likelihood of the first rows, the test's."""

    def __init__(self, clusters: np.ndarray, n_clusters: int) -> None:
        self.clusters, self.n_clusters = clusters, n_clusters
        self.log_likelihood = np.zeros((N_SCORED_ROWS, n_clusters))

    def draw_numbers(self, centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        numbers = rng.normal(centres[self.clusters])
        self.log_likelihood += stats.norm.logpdf(numbers[:N_SCORED_ROWS, None], centres)
        return numbers

    def draw_labels(self, chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`chances` has a row for each cluster, and a column for each label."""
        uniforms, codes = rng.random(len(self.clusters)), np.zeros(len(self.clusters), int)
        for upper_ends in chances.cumsum(axis=1).T[:-1]:
            codes += uniforms > upper_ends[self.clusters]
        self.log_likelihood += np.log(chances[:, codes[:N_SCORED_ROWS]].T)
        return LABELS[codes]

    def score(self) -> float:
        """The mean log-density of the test rows' cells in this view."""
        shares = np.bincount(self.clusters, minlength=self.n_clusters) / len(self.clusters)
        return float(special.logsumexp(self.log_likelihood, b=shares, axis=1).mean())


def planted_table(
    n_rows: int, n_columns: int = 32, n_views: int = 4, n_clusters: int = 8, n_noise: int = 0, seed: int = 0
) -> PlantedTable:
    """Draw `n_rows` to fit and more to test on. Each view's columns are numbers and labels by turns.

    They are named c0, c1 and so on. `n_noise` further columns, from noise0, are related to nothing.
    """
    rng, n_drawn = np.random.default_rng(seed), N_SCORED_ROWS + n_rows
    views, columns, true_views = [], {}, {}
    for _ in range(n_views):
        shares = rng.dirichlet([SIZE_CONCENTRATION] * n_clusters)
        views.append(View(rng.choice(n_clusters, n_drawn, p=shares), n_clusters))
    for position in range(n_columns):
        name = f"c{position}"
        turn, true_views[name] = divmod(position, n_views)
        view = views[true_views[name]]
        if turn % 2:
            columns[name] = view.draw_labels(rng.dirichlet([LABEL_CONCENTRATION] * len(LABELS), n_clusters), rng)
        else:
            columns[name] = view.draw_numbers(rng.normal(scale=SEPARATION, size=n_clusters), rng)
    for position in range(n_noise):
        name = f"noise{position}"
        true_views[name] = len(views)
        views.append(alone := View(np.zeros(n_drawn, int), 1))
        if position % 2:
            columns[name] = alone.draw_labels(np.full((1, len(LABELS)), 1 / len(LABELS)), rng)
        else:
            columns[name] = alone.draw_numbers(np.zeros(1), rng)
    table = pd.DataFrame(columns)
    return PlantedTable(
        train=table.iloc[N_SCORED_ROWS:].reset_index(drop=True),
        test=table.iloc[:N_SCORED_ROWS],
        true_score=sum(view.score() for view in views),
        true_views=true_views,
    )
