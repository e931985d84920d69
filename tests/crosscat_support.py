"""Fitting CrossCat below the public classes, for tests of the engine itself."""

from dataclasses import replace

import numpy as np

from bayesloom.engine.crosscat.learner import CrossCatLearner
from bayesloom.engine.crosscat.query.ensemble import load
from bayesloom.engine.protocol import Dataset, Monitor, Plan
from bayesloom.engine.refinement import ensemble as refined
from bayesloom.engine.refinement.learner import RefinementLearner
from bayesloom.engine.variables.stattypes import describe


class Table:
    def __init__(self, frame, stattypes=None, informative_blanks=(), seed=0):
        self.frame = frame
        self.variables = [
            describe(
                name,
                (stattypes or {}).get(name, "numerical" if column.dtype.kind == "f" else "nominal"),
                column,
                key,
                name in informative_blanks,
            )
            for key, (name, column) in enumerate(frame.items())
        ]
        self.rows = self.encode(frame)
        self.dataset = Dataset(self.variables, lambda j: self.rows[:, j], np.arange(1, len(frame) + 1))
        self.learner = CrossCatLearner(self.dataset, {}, seed)

    def encode(self, frame):
        return np.column_stack([variable.encode(frame[variable.name]) for variable in self.variables])

    def fit(self, seed=0, previous=None, **plan):
        return self.learner.fit(previous, Plan(**plan), np.random.default_rng(seed), Monitor())

    def load(self, *models):
        return load(models, self.variables)

    def ensemble(self, n_models=2):
        return self.load(*(self.fit(seed) for seed in range(n_models)))

    def networks(self, n_models=2):
        """Refined models. Weights, though equal, mean that the networks answer whether or not CrossCat is better."""
        models, weighted = (
            [self.fit(seed) for seed in range(n_models)],
            replace(self.dataset, weights=np.ones(len(self.rows))),
        )
        refinement = RefinementLearner(weighted, 0, models, n_models, None).fit(None, Plan(), None, Monitor())
        return refined.load(dict(enumerate(models)), self.variables, refinement)
