"""CrossCat on DataFrames, with no database."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce, wraps
from numbers import Integral, Real
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.families import DEFAULT_FAMILY, FAMILIES
from bayesloom.engine.inference import comparison, densities, regression, similarity
from bayesloom.engine.inference.checking import check
from bayesloom.engine.inference.conditions import Cells, as_rows, select
from bayesloom.engine.inference.consensus import consensus_clusters, consensus_views
from bayesloom.engine.inference.correlation import correlate
from bayesloom.engine.inference.dependence import dependence_probability, shared_view_probability
from bayesloom.engine.inference.diagnostics import Diagnostics, diagnose
from bayesloom.engine.inference.explanation import explain
from bayesloom.engine.inference.information import DEFAULT_DRAWS, Information
from bayesloom.engine.inference.prediction import Prediction, checked_confidence, predict, tolerance_of
from bayesloom.engine.inference.schema import Schema, filled
from bayesloom.engine.limits import MAX_FITTED_ROWS, MAX_MODELS, require_at_most, require_memory
from bayesloom.engine.network.recipe import is_trainable
from bayesloom.engine.notes import warn
from bayesloom.engine.protocol import Dataset, Ensemble
from bayesloom.engine.rules.ensemble import keeping
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.rules.report import list_exceptions, list_rules
from bayesloom.engine.rules.standing import Choices, Findings
from bayesloom.engine.running.jobs import checked_client
from bayesloom.engine.running.threads import count_threads, limited_to
from bayesloom.engine.store.datasets import remembering
from bayesloom.engine.synthesis.columns import show
from bayesloom.engine.synthesis.synthesizer import RARE_BELOW, Synthesizer, Synthetic, require_room
from bayesloom.engine.variables.stattypes import describe
from bayesloom.engine.variables.values import is_constant

# Maps a column to a value, to a list of values, or to a range: `slice(low, high)` or a `pd.Interval`.
Given = Mapping[Any, Any] | None

# Worked out when first needed, and never pickled.
_DERIVED = ("_ensemble", "_models", "_dataset", "_findings", "_rules")

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


def _within_n_jobs(
    method: Callable[Concatenate["CrossCat", Arguments], Answer],
) -> Callable[Concatenate["CrossCat", Arguments], Answer]:
    @wraps(method)
    def limited(model: "CrossCat", /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Answer:
        with limited_to(model.n_jobs):
            return method(model, *arguments, **keywords)

    return limited


class CrossCat:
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

    def __init__(
        self,
        n_models: int = 16,
        stattypes: Mapping[Any, str] | None = None,
        max_seconds: float | None = None,
        random_state: int | np.random.Generator | None = None,
        n_jobs: int | None = None,
        informative_blanks: Collection[Any] = (),
        client: Any = None,
        refine: bool = True,
        find_rules: bool = True,
    ) -> None:
        self.find_rules = find_rules
        self.refine = refine
        self.client = client
        self.n_models = n_models
        self.stattypes = stattypes
        self.max_seconds = max_seconds
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.informative_blanks = informative_blanks
        self._fitted: Schema | None = None

    def fit(self, frame: pd.DataFrame, *, sample_weight: Any = None) -> Self:
        """With a `sample_weight` for each row, answers about values describe the weighted population."""
        for name in ("refine", "find_rules"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise Error(f"{name} must be True or False; it is {getattr(self, name)!r}.")
        _check_whole("n_models", self.n_models, 1, MAX_MODELS)
        _check_settings(self.stattypes, self.max_seconds)
        if not pd.api.types.is_list_like(self.informative_blanks):
            raise Error(f"informative_blanks must be a list of columns; it is {self.informative_blanks!r}.")
        seed, n_threads = int(_generator(self.random_state).integers(2**63)), count_threads(self.n_jobs)
        schema = Schema(frame, self.stattypes or {}, list(self.informative_blanks))
        require_at_most(len(frame), MAX_FITTED_ROWS, "The DataFrame has {} rows", "Fit a sample of it.")
        dataset = replace(schema.dataset, weights=_checked_weights(sample_weight, frame))
        if dataset.weights is not None and not (self.refine and is_trainable(dataset)):
            raise Error(
                "Only the refined model follows sample_weight. It needs refine=True, and at most 1,000 columns."
            )
        fit = comparison.fit(
            FAMILIES[DEFAULT_FAMILY],
            dataset,
            {"refine": bool(self.refine)},
            self.n_models,
            seed,
            n_threads,
            self.max_seconds,
            checked_client(self.client),
        )

        for name in _DERIVED:
            vars(self).pop(name, None)
        self._fitted, self._fit, self._seed, self._rng = schema, fit, seed, np.random.default_rng(seed)
        self.stattypes_ = {label: v.stattype for label, v in zip(schema.labels, schema.variables, strict=True)}
        self.ignored_, self._weights = schema.ignored, dataset.weights
        self.refined_ = fit.refinement is not None and bool(fit.refinement.get("keeps_networks", False))
        return self._choose(Choices(bool(self.find_rules)))

    def _choose(self, choices: Choices) -> Self:
        self._choices, self._rules = choices, self._findings.standing(choices)
        vars(self).pop("_ensemble", None)
        return self

    @property
    def _schema(self) -> Schema:
        if self._fitted is None:
            raise Error("This CrossCat has not been fitted. Call fit(frame) first.")
        return self._fitted

    @cached_property
    def _models(self) -> Ensemble:
        _ = self._schema
        return FAMILIES[DEFAULT_FAMILY].load(*self._fit)

    @cached_property
    def _findings(self) -> Findings:
        return Findings(self._schema.dataset)

    @cached_property
    def _rules(self) -> list[Rule]:
        return self._findings.standing(self._choices)

    @cached_property
    def _ensemble(self) -> Ensemble:
        return keeping(self._models, self._rules, self._schema.variables)

    @cached_property
    def _dataset(self) -> Dataset:
        return remembering(replace(self._schema.dataset, weights=self._weights))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _DERIVED} | {"client": None}

    def __repr__(self) -> str:
        if self._fitted is None:
            return f"CrossCat(n_models={self.n_models!r}), not fitted"
        shape = f"{len(self._fitted.index):,} rows and {len(self._fitted.labels):,} columns"
        notes = "".join(f"\n  {label!r} is set aside: {reason}" for label, reason in self.ignored_.items())
        return f"CrossCat(n_models={len(self._fit.models)}), fitted to {shape}{notes}"

    @_within_n_jobs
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

    @_within_n_jobs
    def surprisal(self, frame: pd.DataFrame, columns: Any = None) -> pd.DataFrame:
        """For each cell, minus its log-density given the rest of its row, averaged over the models; NaN for a blank."""
        schema, cells = self._schema, self._schema.cells(frame)
        chosen = [j for j in schema.positions(columns) if j in cells]
        values = densities.surprisals(self._ensemble, len(schema.variables), cells, chosen)
        return pd.DataFrame(values, frame.index, schema.labels[chosen])

    @_within_n_jobs
    def sample(
        self, n: int, given: Given = None, columns: Any = None, random_state: int | np.random.Generator | None = None
    ) -> pd.DataFrame:
        """Draw `n` independent rows of the modelled columns. Each call goes on from the last, unless it has a seed."""
        schema, targets = self._schema, self._schema.positions(columns)
        _check_whole("n", n, 0, 2**62)
        require_memory(24 * int(n) * len(targets), f"Drawing {n:,} rows", "Ask for fewer.")
        rng = self._rng if random_state is None else _generator(random_state)
        drawn = densities.simulate(self._ensemble, len(schema.variables), n, targets, *schema.conditions(given), rng)
        return schema.decoded(drawn, targets, given)

    @_within_n_jobs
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

    @_within_n_jobs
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

    @_within_n_jobs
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

    def dependence(self) -> pd.DataFrame:
        """For each pair of columns, the probability that they are related."""
        return self._schema.square(dependence_probability(self._ensemble), self._schema.positions(None))

    def shared_views(self) -> pd.DataFrame:
        """For each pair of columns, the share of models that put both in one view."""
        return self._schema.square(shared_view_probability(self._ensemble), self._schema.positions(None))

    @_within_n_jobs
    def correlation(self, columns: Any = None, p_values: bool = False) -> pd.DataFrame:
        """For each pair, from the data alone: r squared, Cramér's V or the ANOVA R squared; or their tests."""
        chosen = self._schema.positions(columns)
        found = correlate(self._dataset, np.repeat(chosen, len(chosen)), np.tile(chosen, len(chosen)))
        return self._schema.square(found.p_value if p_values else found.strength, chosen)

    def _information(self, given: Given, n_samples: int) -> Information:
        _check_whole("n_samples", n_samples, 1, 10**9)
        cells, event = self._schema.conditions(given)
        rng = np.random.default_rng(self._seed)
        return Information(self._ensemble, self._schema.variables, rng, int(n_samples), cells, event)

    @_within_n_jobs
    def mutual_information(self, left: Any, right: Any, given: Given = None, n_samples: int = DEFAULT_DRAWS) -> float:
        """In nats, between two columns or two lists of columns."""
        return self._information(given, n_samples).between(*map(self._schema.positions, (left, right)))

    @_within_n_jobs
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

    @_within_n_jobs
    def regress(
        self, column: Any, predictors: Any = None, n_samples: int = regression.DEFAULT_ROWS
    ) -> "pd.Series[Any]":
        """Least-squares coefficients on simulated rows; the default predictors are all other columns."""
        _check_whole("n_samples", n_samples, 1, 10**9)
        schema, target, rng = self._schema, self._schema.position(column), np.random.default_rng(self._seed)
        table = regression.regress(
            self._ensemble, schema.variables, target, schema.positions(predictors), n_samples, rng
        )
        return table.set_index("variable")["coefficient"]

    def similarity(self, row: Any, context: Any = None) -> "pd.Series[Any]":
        """For each fitted row, the share of models that cluster it with the row of that index label.

        That is in the view of the column `context`, or averaged over all views.
        """
        schema = self._schema
        other, position = schema.rowids([row])[:1], None if context is None else schema.position(context)
        shares = similarity.similarity(self._ensemble, self._dataset, self._dataset.rowids, other, position)
        return pd.Series(shares, schema.index, name="similarity")

    def relevance(self, context: Any, rows: Any = None, hypothetical: Sequence[Given] = ()) -> "pd.Series[Any]":
        """For each fitted row, the share of models that cluster it with all of some rows, real or imagined."""
        schema, rng = self._schema, np.random.default_rng(self._seed)
        existing = schema.rowids([] if rows is None else rows)
        imagined = schema.rows([hypothetical] if isinstance(hypothetical, Mapping) else hypothetical)
        if not len(existing) and not len(imagined):
            raise Error("Give some rows, by index label, or some hypothetical rows, as dicts.")
        position = schema.position(context)
        shares = similarity.relevance(self._ensemble, self._dataset.rowids, existing, imagined, position, rng)
        return pd.Series(shares, schema.index, name="relevance")

    @_within_n_jobs
    def clusters(self, context: Any) -> pd.DataFrame:
        """Each fitted row's `cluster` in the view of a column, as agreed across the models, and its `confidence`."""
        schema = self._schema
        groups, confidence = consensus_clusters(self._ensemble, self._dataset.rowids, schema.position(context))
        return pd.DataFrame({"cluster": groups.astype(np.int64), "confidence": confidence}, schema.index)

    def views(self) -> pd.DataFrame:
        """Each column's `view`, as agreed across the models, and its `confidence`."""
        groups, confidence = consensus_views(self._ensemble)
        return pd.DataFrame({"view": groups.astype(np.int64), "confidence": confidence}, self._schema.labels)

    @_within_n_jobs
    def check(self) -> pd.DataFrame:
        """Where the models and the fitted data differ by more than chance, the clearest first. Empty if nowhere."""
        return check(self._ensemble, self._dataset, np.random.default_rng(self._seed))

    @_within_n_jobs
    def diagnostics(self) -> Diagnostics:
        """The models' `traces`, a summary of the `models`, their `agreement`, and `advice` if they fall short."""
        return diagnose(self._ensemble, self._dataset, np.random.default_rng(self._seed))


def synthesize(
    frame: pd.DataFrame,
    n: int | None = None,
    *,
    stattypes: Mapping[Any, str] | None = None,
    rare_below: int = RARE_BELOW,
    rules: Sequence[str] = (),
    find_rules: bool = True,
    report: bool = True,
    max_seconds: float | None = None,
    random_state: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
) -> Synthetic:
    """A `table` of `n` made-up rows, by default as many as the frame's, to share in its place; and a `report` on it.

    It has the frame's columns, dtypes, blanks and rules. Keys are fresh, ignored columns and free text are withheld,
    and so is any label that fewer than `rare_below` rows have. That is no formal guarantee of privacy.
    """
    _check_settings(stattypes, max_seconds)
    _check_whole("n", 0 if n is None else n, 0, 2**62)
    _check_whole("rare_below", rare_below, 1, 2**62)
    rng, schema = _generator(random_state), Schema(frame, stattypes or {}, ())
    require_room(n := len(frame) if n is None else int(n), frame.shape[1])
    variables = {variable.key: variable for variable in schema.variables}
    for key, (label, column) in enumerate(frame.items()):
        # A column of one value needs no model, yet is no secret unless it was ignored by name.
        if key not in variables and label not in (stattypes or {}) and is_constant(column):
            variables[key] = describe(str(label), "nominal", column, key)
    shown = [
        show(str(label), j, column, variables.get(j), rare_below) for j, (label, column) in enumerate(frame.items())
    ]

    def choose_rules(findings: Findings) -> Choices:
        return reduce(findings.with_added, [rules] if isinstance(rules, str) else rules, Choices(bool(find_rules)))

    with limited_to(n_jobs):
        model = Synthesizer(shown, choose_rules, int(rng.integers(2**63)), count_threads(n_jobs), max_seconds)
        table = model.table(n, rng).set_axis(frame.columns, axis=1)
        changes = pd.Series(list(model.changes.values()), frame.columns[list(model.changes)], str)
        return Synthetic(table, model.report if report else None, changes)


def _check_settings(stattypes: Any, max_seconds: Any) -> None:
    if not (max_seconds is None or (isinstance(max_seconds, Real) and 0 < float(max_seconds) < np.inf)):
        raise Error(f"max_seconds must be a positive number, or None; it is {max_seconds!r}.")
    if not isinstance(stattypes, Mapping | None):
        raise Error("stattypes must be a dict from columns to stattypes, such as {'age': 'numerical'}.")


def _check_whole(name: str, value: Any, least: int, most: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        limit = f"from {least} to {most:,}" if most < 2**62 else f"of {least} or more"
        raise Error(f"{name} must be a whole number {limit}; it is {value!r}.")


def _checked_weights(weights: Any, frame: pd.DataFrame) -> Floats | None:
    """None if all rows count alike. A Series is matched to the rows by its index."""
    if weights is None:
        return None
    try:
        is_shuffled = isinstance(weights, pd.Series) and not weights.index.equals(frame.index)
        values = np.asarray(weights.reindex(frame.index) if is_shuffled else weights, np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (len(frame),) or not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise Error(f"sample_weight must hold {len(frame):,} numbers, one for each row: none negative, and not all 0.")
    return values / values.max() if np.ptp(values) else None


def _generator(random_state: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise Error(
            f"random_state must be a whole number, a NumPy Generator or None; it is {random_state!r}."
        ) from None
