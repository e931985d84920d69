"""CrossCat on DataFrames, with no database."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Arrays, Floats
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.families import FAMILIES
from bayesloom.engine.inference.dependence import dependence_probability
from bayesloom.engine.inference.prediction import predict
from bayesloom.engine.jobs import Job, Task
from bayesloom.engine.protocol import Dataset, Ensemble, Plan
from bayesloom.engine.threads import count_threads
from bayesloom.engine.variables.guess import IGNORE, guess_stattype
from bayesloom.engine.variables.stattypes import describe
from bayesloom.engine.variables.variable import Variable


class CrossCat:
    """An ensemble of CrossCat models: a joint distribution over the columns of a table.

    `stattypes` maps columns to stattypes, or to "ignore"; the others are guessed. `max_seconds` sizes
    the whole fit. In the columns of `informative_blanks`, being blank is itself modelled.
    """

    def __init__(
        self,
        n_models: int = 16,
        stattypes: Mapping[Any, str] | None = None,
        max_seconds: float | None = None,
        random_state: int | None = None,
        n_jobs: int | None = None,
        informative_blanks: Collection[Any] = (),
    ) -> None:
        self.n_models = n_models
        self.stattypes = stattypes
        self.max_seconds = max_seconds
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.informative_blanks = informative_blanks
        self._fitted: Ensemble | None = None

    def fit(self, frame: pd.DataFrame) -> Self:
        if not isinstance(self.n_models, int | np.integer) or self.n_models < 1:
            raise Error(f"n_models must be a positive whole number; it is {self.n_models!r}.")
        variables = self._describe(frame)
        seed = int(np.random.default_rng(self.random_state).integers(2**63))
        dataset = Dataset(
            variables,
            lambda j: variables[j].encode(frame.iloc[:, variables[j].key]),
            np.arange(1, len(frame) + 1),
        )
        family, models = FAMILIES["crosscat"], dict[int, Arrays]()
        Job(
            lambda: family.learner(dataset, {}, seed),
            [Task(number, lambda: None, (seed, number)) for number in range(self.n_models)],
            Plan(iterations=1, seconds=self.max_seconds),
            lambda number, arrays, iterations: models.update({number: arrays}),
            count_threads(self.n_jobs),
        ).wait()
        self._variables, self._rng = variables, np.random.default_rng(seed)
        self._columns = frame.columns[[variable.key for variable in variables]]
        self._fitted = family.load([models[number] for number in sorted(models)], variables)
        self.stattypes_ = dict(zip(self._columns, (variable.stattype for variable in variables), strict=True))
        return self

    def _describe(self, frame: pd.DataFrame) -> list[Variable]:
        if frame.columns.has_duplicates:
            raise Error(f"More than one column is named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one.")
        if frame.empty:
            raise Error("The DataFrame is empty, so there is nothing to model.")
        stattypes = self.stattypes or {}
        for name in (*stattypes, *self.informative_blanks):
            if name not in frame.columns:
                raise unknown("column", name, frame.columns)
        variables = []
        for key, (name, column) in enumerate(frame.items()):
            stattype = stattypes.get(name) or guess_stattype(str(name), column).stattype
            if stattype.lower() != IGNORE:
                variables.append(describe(str(name), stattype, column, key, name in self.informative_blanks))
        if not variables:
            raise Error("Every column is constant, empty, a key or ignored. Name some in `stattypes` to model them.")
        return variables

    @property
    def _ensemble(self) -> Ensemble:
        if self._fitted is None:
            raise Error("This CrossCat has not been fitted. Call fit(frame) first.")
        return self._fitted

    def _encode(self, frame: pd.DataFrame) -> Floats:
        """Columns that the frame lacks count as blank."""
        rows = np.full((len(self._variables), len(frame)), np.nan)
        for values, name, variable in zip(rows, self._columns, self._variables, strict=True):
            if name in frame.columns:
                values[:] = variable.encode(frame[name])
        return rows.T

    def log_probability(self, frame: pd.DataFrame) -> Floats:
        """Each row's log-density, in nats. Blanks are summed out."""
        return self._ensemble.log_probability(self._encode(frame))

    def sample(self, n: int, given: Mapping[Hashable, Any] | None = None) -> pd.DataFrame:
        """Draw `n` independent rows, given the values of some columns."""
        ensemble = self._ensemble
        for name in given or {}:
            if name not in self._columns:
                raise unknown("modelled column", name, self._columns)
        drawn = ensemble.sample(n, self._rng, self._encode(pd.DataFrame([given or {}], index=[0])))
        columns = [variable.decode(values) for variable, values in zip(self._variables, drawn.T, strict=True)]
        return pd.concat(columns, axis=1).set_axis(self._columns, axis=1)

    def impute(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A copy of the frame with each blank filled: a label's mode, or a number's median."""
        ensemble, rows, filled = self._ensemble, self._encode(frame), frame.copy()
        for target, (name, variable) in enumerate(zip(self._columns, self._variables, strict=True)):
            if name in frame.columns and len(blanks := np.flatnonzero(frame[name].isna())):
                values = variable.decode(predict(ensemble, rows[blanks], target, variable).values)
                column = filled[name].array.copy()
                column[blanks] = values.array
                filled[name] = pd.Series(column, frame.index, column.dtype)
        return filled

    def dependence(self) -> pd.DataFrame:
        """For each pair of columns, the share of models in which they depend on each other."""
        return pd.DataFrame(dependence_probability(self._ensemble), self._columns, self._columns)
