"""CrossCat on DataFrames, with no database."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.estimator.arguments import Given
from bayesloom.engine.estimator.base import within_n_jobs
from bayesloom.engine.estimator.findings import FindingsMethods
from bayesloom.engine.estimator.imputing import BlanksMethods
from bayesloom.engine.estimator.overrides import OverrideMethods
from bayesloom.engine.estimator.tables import read_weights_and_groups
from bayesloom.engine.frames import Frame, in_kind, rows_in_kind
from bayesloom.engine.inference import densities
from bayesloom.engine.inference.checking import check
from bayesloom.engine.inference.conditions import as_rows
from bayesloom.engine.inference.diagnostics import Diagnostics, diagnose
from bayesloom.engine.inference.explanation import explain
from bayesloom.engine.inference.information import DEFAULT_DRAWS, Information
from bayesloom.engine.inference.prediction import label_chances, predict, predict_mean, tolerance_of
from bayesloom.engine.limits import require_memory
from bayesloom.engine.models.data.checks import random_generator, whole_number
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.rules.report import list_exceptions, list_rules


class CrossCat(OverrideMethods, FindingsMethods, BlanksMethods):
    """An ensemble of CrossCat models: a joint distribution over the columns of a table.

    A table given to a method after `fit` may lack columns, which count as blank. Polars, Arrow and NumPy tables are
    taken too, and rows come back as the same kind of table.

    Parameters
    ----------
    n_models : int, default 16
        More models give steadier answers.
    stattypes : dict, optional
        Maps columns to stattypes, or to "ignore". The others are guessed.
    max_seconds : float, optional
        The time that the whole fit should take. By default the table's size decides.
    random_state : int or numpy.random.Generator, optional
        Without `max_seconds`, a seed settles every result.
    n_jobs : int, optional
        Threads, for fitting and for queries. By default all cores.
    informative_blanks : list, optional
        Columns in which being blank is itself modelled.
    client : dask.distributed.Client, optional
        A cluster to fit the models on.
    refine : bool, default True
        Whether to train networks, which answer about values where held-out rows show that they do so as well or better.
    find_rules : bool, default True
        Whether to find the table's exact rules, which answers then keep.
    progress : bool, default False
        Whether `fit` and `imputations` draw a progress bar on standard error.

    Attributes
    ----------
    stattypes_ : dict
        Each modelled column's stattype.
    ignored_ : dict
        Why each other column was set aside.
    refined_ : bool
        Whether networks answer.
    n_features_in_ : int
        How many columns the fitted table had, modelled or not.
    feature_names_in_ : numpy.ndarray
        Their labels, if all were text.
    """

    @within_n_jobs
    def log_probability(self, frame: Frame, columns: Any = None) -> Floats:
        """Compute each row's log-density, with its blanks summed out.

        Parameters
        ----------
        frame : DataFrame, Arrow table or array
            The rows. Columns are matched by label, and those that it lacks count as blank.
        columns : label or list of labels, optional
            Score only these, given the rest of the row. By default the whole row is scored.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            In nats.
        """
        cells, chosen = self._schema.cells(self._read(frame)), self._schema.positions(columns)
        targets = {j: values for j, values in cells.items() if j in chosen}
        given = {j: values for j, values in cells.items() if j not in chosen}
        return densities.log_density(self._ensemble, len(self._schema.variables), targets, given, {})

    def score(self, frame: Frame, y: Any = None, sample_weight: Any = None) -> float:
        """Measure how well the model fits some rows, for scikit-learn's model selection.

        Parameters
        ----------
        frame : DataFrame, Arrow table or array
            The rows. Columns are matched by label, and those that it lacks count as blank.
        y : ignored
            Accepted because scikit-learn passes it.
        sample_weight : column name or array of shape (n_rows,), optional
            Each row's weight in the mean.

        Returns
        -------
        float
            The mean of `log_probability`, in nats a row.
        """
        weights = read_weights_and_groups(table := self._read(frame), sample_weight, None).weights
        return float(np.average(self.log_probability(table), weights=weights))

    def probability(self, event: Given, given: Given = None) -> float:
        """Compute the chance that a new row has some values, or lies in some ranges.

        Parameters
        ----------
        event : dict
            Maps each column to a value, to a list of values of which any will do, or to a range: `slice(low, high)`,
            which includes its ends, or a `pandas.Interval`.
        given : dict, optional
            Conditions, written in the same way. A value of None is no condition.

        Returns
        -------
        float
            From 0 to 1.
        """
        schema = self._schema
        wanted = [(1, schema.conditions(event, as_event=True)[1])]
        [chance] = densities.event_probability(self._ensemble, schema.variables, wanted, *schema.conditions(given))
        return float(chance)

    @within_n_jobs
    def surprisal(self, frame: Frame, columns: Any = None) -> Frame:
        """Compute minus the log-density of each cell given the rest of its row, averaged over the models.

        It depends on a column's units. To rank cells across columns, use `suspects` or `oddness`.

        Parameters
        ----------
        frame : DataFrame, Arrow table or array
            The rows. Columns are matched by label, and those that it lacks count as blank.
        columns : label or list of labels, optional
            By default all the modelled columns that `frame` has.

        Returns
        -------
        DataFrame
            In nats, indexed like `frame`; NaN for a blank.
        """
        schema, cells = self._schema, self._schema.cells(table := self._read(frame))
        chosen = [j for j in schema.positions(columns) if j in cells]
        values = densities.surprisals(self._ensemble, len(schema.variables), cells, chosen)
        return in_kind(pd.DataFrame(values, table.index, schema.labels[chosen]), frame)

    @within_n_jobs
    def sample(
        self, n: int, given: Given = None, columns: Any = None, random_state: int | np.random.Generator | None = None
    ) -> Frame:
        """Draw new, independent rows.

        Parameters
        ----------
        n : int
            How many rows.
        given : dict, optional
            Conditions, written as for `probability`.
        columns : label or list of labels, optional
            By default all modelled columns.
        random_state : int or numpy.random.Generator, optional
            Without one, each call goes on from the last.

        Returns
        -------
        DataFrame, Arrow table or array
            The same kind of table as was fitted.
        """
        schema, targets = self._schema, self._schema.positions(columns)
        whole_number("n", n, 0)
        require_memory(24 * int(n) * len(targets), f"Drawing {n:,} rows", "Ask for fewer.")
        rng = self._rng if random_state is None else random_generator(random_state)
        drawn = densities.simulate(self._ensemble, len(schema.variables), n, targets, *schema.conditions(given), rng)
        return rows_in_kind(schema.decoded(drawn, targets, given), self._empty_table)

    @within_n_jobs
    def predict(self, frame: Frame, column: Any = None, interval: float | None = None) -> Frame:
        """Predict a column from each row's other cells: a label's mode, or a number's median.

        Parameters
        ----------
        frame : DataFrame, Arrow table or array
            The rows. Columns are matched by label, and those that it lacks count as blank.
        column : label, optional
            The column to predict. By default every modelled one.
        interval : float, optional
            The coverage of a predictive interval, such as 0.9. It needs a `column` of numbers.

        Returns
        -------
        DataFrame
            Each row's `value` and `confidence`, and with an `interval` its `low` and `high`. The confidence is a
            label's probability, or the chance that a number is within a quarter of its column's standard deviation.
            With no `column`, the result has the predicted value of every modelled cell.
        """
        schema, cells = self._schema, self._schema.cells(table := self._read(frame))
        if column is None:
            if interval is not None:
                raise Error("Name the column whose interval you want.")
            every = schema.positions(None)
            values = np.array([predict(self._ensemble, schema.variables, cells, j).values for j in every])
            return rows_in_kind(schema.decoded(values, every, None).set_axis(table.index), frame)
        variable = schema.variables[target := schema.position(column)]
        if interval is not None and variable.labels is not None:
            raise Error(f"{column!r} has labels, so it has no interval.")
        found = predict(self._ensemble, schema.variables, cells, target, tolerance_of(self._dataset, target), interval)
        result = {"value": variable.decode(found.values), "confidence": found.confidence}
        if interval is not None:
            result |= {"low": variable.decode(found.low), "high": variable.decode(found.high)}
        return in_kind(pd.DataFrame(result).set_axis(table.index), frame)

    @within_n_jobs
    def predict_proba(self, frame: Frame, column: Any = None) -> Frame:
        """Compute the probability of each of a column's labels, given the rest of each row.

        Parameters
        ----------
        frame : DataFrame, Arrow table or array
            The rows. Columns are matched by label, and those that it lacks count as blank.
        column : label, optional
            By default every column that has labels, side by side.

        Returns
        -------
        DataFrame
            A column for each label, or by default for each pair of a column and a label. In each row, the probabilities
            of one column's labels sum to one.
        """
        schema, cells = self._schema, self._schema.cells(table := self._read(frame))
        chosen = schema.positions(None) if column is None else [schema.position(column)]
        parts = {
            schema.labels[j]: pd.DataFrame(
                label_chances(self._ensemble, schema.variables, cells, j), table.index, labels
            )
            for j in chosen
            if (labels := schema.variables[j].labels) is not None
        }
        if column is None:
            return in_kind(pd.concat(parts, axis=1) if parts else pd.DataFrame(index=table.index), frame)
        if not parts:
            raise Error(f"{column!r} is a number. For its distribution, use predict with an interval, or probability.")
        return in_kind(parts[column], frame)

    @within_n_jobs
    def _predict_mean(self, table: pd.DataFrame, column: Any) -> Floats:
        schema = self._schema
        return predict_mean(self._ensemble, schema.variables, schema.cells(table), schema.position(column))

    @within_n_jobs
    def explain(self, row: "Mapping[Any, Any] | pd.Series[Any]", column: Any) -> pd.DataFrame:
        """Show what each of a row's other cells does to a prediction, or would do if it were filled.

        Parameters
        ----------
        row : dict or Series
            One row, such as `frame.iloc[0]`.
        column : label
            The column that is predicted.

        Returns
        -------
        pandas.DataFrame
            Indexed by the other columns, the most telling first. A cell that has a `value` has the
            `prediction_without` it; its `influence`, from 0 to 1, which is how far hiding it moves the predictive
            distribution; and the `surprise`, in nats, that it adds to the row's own value of `column`. A blank has the
            `information`, in nats, that filling it would give.
        """
        if not isinstance(row, Mapping | pd.Series):
            raise Error(f"A row must be a dict or a Series, such as frame.iloc[0]; this is a {type(row).__name__}.")
        schema, target = self._schema, self._schema.position(column)
        [encoded] = as_rows(schema.cells(pd.Series(row, dtype=object).to_frame().T), len(schema.variables))
        table = explain(self._ensemble, schema.variables, encoded, target, np.random.default_rng(self._seed))
        return table.drop(columns="name").set_axis(schema.labels.delete(target)[table.index])

    def rules(self, frame: Frame = None) -> pd.DataFrame:
        """List the exact rules that answers keep.

        Parameters
        ----------
        frame : DataFrame, Arrow table or array, optional
            The rows to count in. By default the fitted ones.

        Returns
        -------
        pandas.DataFrame
            Each `rule` and its `kind`, how many `rows` it is about, the `exceptions` among them, and its `source`:
            "found" or "added".
        """
        return list_rules(self._rules, self._dataset_of(frame))

    def exceptions(self, frame: Frame = None) -> pd.DataFrame:
        """List the rows that break a rule, which are likely mistakes.

        Parameters
        ----------
        frame : DataFrame, Arrow table or array, optional
            The rows to search. By default the fitted ones.

        Returns
        -------
        pandas.DataFrame
            Each such `row` by its index label, the `rule` that it breaks, and the `cells` in question.
        """
        frame = None if frame is None else self._read(frame)
        table, index = list_exceptions(self._rules, self._dataset_of(frame)), self._schema.index
        return table.assign(row=(index if frame is None else frame.index).to_flat_index()[table["row"].to_numpy() - 1])

    def _dataset_of(self, frame: Frame) -> Dataset:
        if frame is None:
            return self._dataset
        cells, blanks = self._schema.cells(frame := self._read(frame)), np.full(len(frame), np.nan)
        return Dataset(self._schema.variables, lambda j: cells.get(j, blanks), np.arange(1, len(frame) + 1))

    def add_rule(self, rule: str) -> Self:
        """Make answers keep a rule, until the next `fit`.

        Parameters
        ----------
        rule : str
            Written like those that `rules` lists.

        Returns
        -------
        CrossCat
            This model.
        """
        return self._apply_rule_choices(self._rule_findings.with_added(self._choices, rule))

    def drop_rule(self, rule: str) -> Self:
        """Stop keeping a rule, until the next `fit`.

        Parameters
        ----------
        rule : str
            One that `rules` lists.

        Returns
        -------
        CrossCat
            This model.
        """
        return self._apply_rule_choices(self._rule_findings.with_dropped(self._choices, rule))

    def _information(self, given: Given, n_samples: int) -> Information:
        whole_number("n_samples", n_samples, 1, 10**9)
        cells, event = self._schema.conditions(given)
        rng = np.random.default_rng(self._seed)
        return Information(self._ensemble, self._schema.variables, rng, int(n_samples), cells, event)

    @within_n_jobs
    def mutual_information(self, left: Any, right: Any, given: Given = None, n_samples: int = DEFAULT_DRAWS) -> float:
        """Estimate how much two columns, or two sets of columns, tell about each other.

        Parameters
        ----------
        left, right : label or list of labels
            The two sides.
        given : dict, optional
            Conditions, written as for `probability`.
        n_samples : int, default 1000
            How many draws a Monte Carlo estimate takes.

        Returns
        -------
        float
            In nats.
        """
        return self._information(given, n_samples).between(*map(self._schema.positions, (left, right)))

    @within_n_jobs
    def pairwise_information(
        self, columns: Any = None, given: Given = None, n_samples: int = DEFAULT_DRAWS
    ) -> pd.DataFrame:
        """Estimate the mutual information of each pair of columns.

        Parameters
        ----------
        columns : label or list of labels, optional
            By default all modelled columns.
        given : dict, optional
            Conditions, written as for `probability`.
        n_samples : int, default 1000
            How many draws a Monte Carlo estimate takes.

        Returns
        -------
        pandas.DataFrame
            Square, in nats, with each column's entropy on the diagonal.
        """
        chosen, information = self._schema.positions(columns), self._information(given, n_samples)
        return self._schema.square(
            information.pairwise(np.repeat(chosen, len(chosen)), np.tile(chosen, len(chosen))), chosen
        )

    def entropy(self, columns: Any, given: Given = None, n_samples: int = DEFAULT_DRAWS) -> float:
        """Estimate the entropy of a column, or of several together.

        Parameters
        ----------
        columns : label or list of labels
            The columns.
        given : dict, optional
            Conditions, written as for `probability`.
        n_samples : int, default 1000
            How many draws a Monte Carlo estimate takes.

        Returns
        -------
        float
            In nats.
        """
        return self.mutual_information(columns, columns, given, n_samples)

    @within_n_jobs
    def check(self) -> pd.DataFrame:
        """Find where the models and the fitted data differ by more than chance.

        Returns
        -------
        pandas.DataFrame
            The clearest difference first, and empty if there is none. Among the `n_rows` rows whose column `given` is
            in `group`, the column `name` has `value` at the rate `data`, where the models give `model`. That is `z`
            standard errors off.
        """
        return check(self._ensemble, self._dataset, np.random.default_rng(self._seed))

    @within_n_jobs
    def diagnostics(self) -> Diagnostics:
        """Report how the fit went, and how well the models agree.

        Returns
        -------
        Diagnostics
            A named tuple. `traces` has each model's score through its analysis, `models` its iterations, views,
            clusters and last score, and `agreement` how alike each pair's views are. `advice` is a remark if the
            models fall short, or else None.
        """
        return diagnose(self._ensemble, self._dataset, np.random.default_rng(self._seed))
