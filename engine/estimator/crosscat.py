"""CrossCat on DataFrames, with no database."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.estimator.arguments import Given, as_generator, check_whole
from bayesloom.engine.estimator.base import within_n_jobs
from bayesloom.engine.estimator.findings import FindingsMethods
from bayesloom.engine.estimator.overriding import OverrideMethods
from bayesloom.engine.inference import densities, regression
from bayesloom.engine.inference.checking import check
from bayesloom.engine.inference.conditions import Cells, as_rows, select
from bayesloom.engine.inference.diagnostics import Diagnostics, diagnose
from bayesloom.engine.inference.explanation import explain
from bayesloom.engine.inference.information import DEFAULT_DRAWS, Information
from bayesloom.engine.inference.prediction import Prediction, checked_confidence, predict, tolerance_of
from bayesloom.engine.inference.schema import filled
from bayesloom.engine.limits import require_memory
from bayesloom.engine.notes import warn
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.rules.report import list_exceptions, list_rules


class CrossCat(OverrideMethods, FindingsMethods):
    """An ensemble of CrossCat models: a joint distribution over the columns of a table.

    `stattypes` maps columns to stattypes, or to "ignore"; the others are guessed. `max_seconds` sizes
    the whole fit. In the columns of `informative_blanks`, being blank is itself modelled. With a
    Dask `client`, the models are fitted on its cluster. Unless `refine` is False, networks are then trained to answer
    about values, where held-out rows show that they do so as well or better. Unless `find_rules` is False, the
    table's exact rules are found, and answers keep them.

    After `fit`, `stattypes_` has each modelled column's stattype, and `ignored_` the reason why each
    other column was set aside. `refined_` says whether networks answer.
    A frame given to a later method may lack columns, which count as blank.
    """

    @within_n_jobs
    def log_probability(self, frame: pd.DataFrame, columns: Any = None) -> Floats:
        """Each row's log-density, in nats; or that of some `columns`, given the rest. Blanks are summed out."""
        cells, chosen = self._schema.cells(frame), self._schema.positions(columns)
        targets = {j: values for j, values in cells.items() if j in chosen}
        given = {j: values for j, values in cells.items() if j not in chosen}
        return densities.log_density(self._ensemble, len(self._schema.variables), targets, given, {})

    def probability(self, event: Given, given: Given = None) -> float:
        """The chance that a new row has these values, or lies in these ranges."""
        schema = self._schema
        wanted = [(1, schema.conditions(event, as_event=True)[1])]
        [chance] = densities.event_probability(self._ensemble, schema.variables, wanted, *schema.conditions(given))
        return float(chance)

    @within_n_jobs
    def surprisal(self, frame: pd.DataFrame, columns: Any = None) -> pd.DataFrame:
        """For each cell, minus its log-density given the rest of its row, averaged over the models; NaN for a blank."""
        schema, cells = self._schema, self._schema.cells(frame)
        chosen = [j for j in schema.positions(columns) if j in cells]
        values = densities.surprisals(self._ensemble, len(schema.variables), cells, chosen)
        return pd.DataFrame(values, frame.index, schema.labels[chosen])

    @within_n_jobs
    def sample(
        self, n: int, given: Given = None, columns: Any = None, random_state: int | np.random.Generator | None = None
    ) -> pd.DataFrame:
        """Draw `n` independent rows of the modelled columns. Each call goes on from the last, unless it has a seed."""
        schema, targets = self._schema, self._schema.positions(columns)
        check_whole("n", n, 0, 2**62)
        require_memory(24 * int(n) * len(targets), f"Drawing {n:,} rows", "Ask for fewer.")
        rng = self._rng if random_state is None else as_generator(random_state)
        drawn = densities.simulate(self._ensemble, len(schema.variables), n, targets, *schema.conditions(given), rng)
        return schema.decoded(drawn, targets, given)

    @within_n_jobs
    def predict(self, frame: pd.DataFrame, column: Any, interval: float | None = None) -> pd.DataFrame:
        """Each row's `value` and `confidence` for one column, from its other cells; `low` and `high` if asked."""
        target = self._schema.position(column)
        variable = self._schema.variables[target]
        if interval is not None and variable.labels is not None:
            raise Error(f"{column!r} has labels, so it has no interval.")
        prediction = self._predict(self._schema.cells(frame), target, True, interval)
        table = {"value": variable.decode(prediction.values), "confidence": prediction.confidence}
        if interval is not None:
            table |= {"low": variable.decode(prediction.low), "high": variable.decode(prediction.high)}
        return pd.DataFrame(table).set_axis(frame.index)

    def _predict(self, cells: Cells, target: int, needs_confidence: bool, interval: float | None = None) -> Prediction:
        tolerance = tolerance_of(self._dataset, target) if needs_confidence else 0.0
        return predict(self._ensemble, self._schema.variables, cells, target, tolerance, interval)

    @within_n_jobs
    def impute(self, frame: pd.DataFrame, confidence: float = 0.0) -> pd.DataFrame:
        """A copy of the frame with a label's mode, or a number's median, in each blank where it is confident enough."""
        confidence = checked_confidence(confidence)
        schema, cells, result = self._schema, self._schema.cells(frame), frame.copy()
        for target, place in schema.places(frame).items():
            if len(blanks := np.flatnonzero((column := frame.iloc[:, place]).isna())):
                prediction = self._predict(select(cells, blanks), target, confidence > 0)
                is_kept = (prediction.confidence >= confidence) & ~np.isnan(prediction.values)
                values = schema.variables[target].decode(prediction.values[is_kept])
                result.isetitem(place, filled(column, blanks[is_kept], values))  # type: ignore[arg-type]
        inapplicable = {rule.members[0] for rule in self._rules if rule.kind == "blank"}
        if left := schema.left_blank(result, inapplicable):
            warn(f"impute left blanks in {left}.")
        return result

    @within_n_jobs
    def explain(self, row: "Mapping[Any, Any] | pd.Series[Any]", column: Any) -> pd.DataFrame:
        """What each of a row's other cells does to the prediction of `column`, or would do if it were filled."""
        if not isinstance(row, Mapping | pd.Series):
            raise Error(f"A row must be a dict or a Series, such as frame.iloc[0]; this is a {type(row).__name__}.")
        schema, target = self._schema, self._schema.position(column)
        [encoded] = as_rows(schema.cells(pd.Series(row, dtype=object).to_frame().T), len(schema.variables))
        table = explain(self._ensemble, schema.variables, encoded, target, np.random.default_rng(self._seed))
        return table.drop(columns="name").set_axis(schema.labels.delete(target)[table.index])

    def rules(self, frame: pd.DataFrame | None = None) -> pd.DataFrame:
        """The exact rules that answers keep, with the `rows` that each is about and the `exceptions` among them.

        Those are counted in `frame`, by default the fitted one.
        """
        return list_rules(self._rules, self._dataset_of(frame))

    def exceptions(self, frame: pd.DataFrame | None = None) -> pd.DataFrame:
        """Likely mistakes: each `row` that breaks a `rule`, by its index label, with the `cells` in question."""
        table, index = list_exceptions(self._rules, self._dataset_of(frame)), self._schema.index
        return table.assign(row=(index if frame is None else frame.index).to_flat_index()[table["row"].to_numpy() - 1])

    def _dataset_of(self, frame: pd.DataFrame | None) -> Dataset:
        if frame is None:
            return self._dataset
        cells, blanks = self._schema.cells(frame), np.full(len(frame), np.nan)
        return Dataset(self._schema.variables, lambda j: cells.get(j, blanks), np.arange(1, len(frame) + 1))

    def add_rule(self, rule: str) -> Self:
        """Keep a rule, written like those that `rules` lists, until the next `fit`."""
        return self._choose(self._findings.with_added(self._choices, rule))

    def drop_rule(self, rule: str) -> Self:
        """Stop keeping a rule, until the next `fit`."""
        return self._choose(self._findings.with_dropped(self._choices, rule))

    def _information(self, given: Given, n_samples: int) -> Information:
        check_whole("n_samples", n_samples, 1, 10**9)
        cells, event = self._schema.conditions(given)
        rng = np.random.default_rng(self._seed)
        return Information(self._ensemble, self._schema.variables, rng, int(n_samples), cells, event)

    @within_n_jobs
    def mutual_information(self, left: Any, right: Any, given: Given = None, n_samples: int = DEFAULT_DRAWS) -> float:
        """In nats, between two columns or two lists of columns."""
        return self._information(given, n_samples).between(*map(self._schema.positions, (left, right)))

    @within_n_jobs
    def pairwise_information(
        self, columns: Any = None, given: Given = None, n_samples: int = DEFAULT_DRAWS
    ) -> pd.DataFrame:
        """The mutual information of each pair of columns, with each column's entropy on the diagonal."""
        chosen, information = self._schema.positions(columns), self._information(given, n_samples)
        return self._schema.square(
            information.pairwise(np.repeat(chosen, len(chosen)), np.tile(chosen, len(chosen))), chosen
        )

    def entropy(self, columns: Any, given: Given = None, n_samples: int = DEFAULT_DRAWS) -> float:
        """In nats, of a column or of a list of columns together."""
        return self.mutual_information(columns, columns, given, n_samples)

    @within_n_jobs
    def regress(
        self, column: Any, predictors: Any = None, n_samples: int = regression.DEFAULT_ROWS
    ) -> "pd.Series[Any]":
        """Least-squares coefficients on simulated rows; the default predictors are all other columns."""
        check_whole("n_samples", n_samples, 1, 10**9)
        schema, target, rng = self._schema, self._schema.position(column), np.random.default_rng(self._seed)
        table = regression.regress(
            self._ensemble, schema.variables, target, schema.positions(predictors), n_samples, rng
        )
        return table.set_index("variable")["coefficient"]

    @within_n_jobs
    def check(self) -> pd.DataFrame:
        """Where the models and the fitted data differ by more than chance, the clearest first. Empty if nowhere."""
        return check(self._ensemble, self._dataset, np.random.default_rng(self._seed))

    @within_n_jobs
    def diagnostics(self) -> Diagnostics:
        """The models' `traces`, a summary of the `models`, their `agreement`, and `advice` if they fall short."""
        return diagnose(self._ensemble, self._dataset, np.random.default_rng(self._seed))
