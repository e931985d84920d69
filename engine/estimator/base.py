"""How `CrossCat` is made and fitted, and what it holds afterwards."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd

from bayesloom.engine.estimator.settings import CrossCatSettings, errors_as_invalid_input
from bayesloom.engine.estimator.tables import as_table, read_weights_and_groups, warn_of_misnamed_columns
from bayesloom.engine.families import DEFAULT_FAMILY, FAMILIES, require_following
from bayesloom.engine.frames import Frame, as_frame, without_rows
from bayesloom.engine.inference import comparison
from bayesloom.engine.inference.schema import Schema
from bayesloom.engine.limits import MAX_FITTED_ROWS, require_at_most
from bayesloom.engine.models.data.checks import random_generator
from bayesloom.engine.models.not_fitted import NotFitted
from bayesloom.engine.notes import warn
from bayesloom.engine.overrides.ensemble import with_overrides
from bayesloom.engine.overrides.fitting import FittedOverrides, Override, fit_overrides
from bayesloom.engine.protocol import Dataset, Ensemble
from bayesloom.engine.rules.choices import RuleChoices, RuleSearch
from bayesloom.engine.rules.ensemble import with_rules
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.running.bar import progress_bar
from bayesloom.engine.running.jobs import checked_client
from bayesloom.engine.running.threads import count_threads, limited_to
from bayesloom.engine.store.datasets import with_cached_columns
from bayesloom.engine.variables.design import find_repeated_key

# Worked out when first needed, and never pickled.
_CACHED_ATTRIBUTES = ("_ensemble", "_models", "_dataset", "_rule_findings", "_rules", "_overrides", "_survey")

Model = TypeVar("Model", bound="CrossCatBase")
Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


def within_n_jobs(
    method: Callable[Concatenate[Model, Arguments], Answer],
) -> Callable[Concatenate[Model, Arguments], Answer]:
    @wraps(method)
    def limited(model: Model, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Answer:
        with limited_to(model.n_jobs):
            return method(model, *arguments, **keywords)

    return limited


class CrossCatBase(CrossCatSettings):
    """The fitted state, which the methods of `CrossCat` build on."""

    # scikit-learn's diagram would hide the `repr`, which says what was set aside.
    _repr_html_ = _repr_mimebundle_ = None

    @errors_as_invalid_input()
    def fit(self, frame: Frame, y: Any = None, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the models to a table, in place of any earlier fit.

        Parameters
        ----------
        frame : DataFrame, Arrow table or array
            It may have text, dates and blanks. Keys, free text and constant columns are set aside; see `ignored_`.
        y : ignored
            To predict a column, leave it in the table.
        sample_weight : column name or array of shape (n_rows,), optional
            How many of the population each row stands for. Answers then describe that population.
        groups : column name or array of shape (n_rows,), optional
            The unit that each row was sampled with, such as its patient.

        Returns
        -------
        CrossCat
            This model.
        """
        self._check_settings()
        seed, n_threads = int(random_generator(self.random_state).integers(2**63)), count_threads(self.n_jobs)
        table = as_frame(frame := as_table(frame))
        require_at_most(len(table), MAX_FITTED_ROWS, "The DataFrame has {} rows", "Fit a sample of it.")
        design = read_weights_and_groups(table, sample_weight, groups)
        schema = Schema(table, self.stattypes or {}, list(self.informative_blanks), design.roles)
        dataset = replace(schema.dataset, weights=design.weights, groups=design.groups)
        family, options = FAMILIES[DEFAULT_FAMILY], {"refine": bool(self.refine)}
        require_following(family, options, dataset)
        if groups is None:
            _warn_of_repeated_units(table, schema)
        client = checked_client(self.client)
        with progress_bar("Fitting", self.progress):
            fit = comparison.fit(family, dataset, options, self.n_models, seed, n_threads, self.max_seconds, client)

        for name in _CACHED_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self._fitted_schema, self._fit, self._seed, self._rng = schema, fit, seed, np.random.default_rng(seed)
        self.stattypes_ = {label: v.stattype for label, v in zip(schema.labels, schema.variables, strict=True)}
        self.ignored_, self._weights_and_groups, self._empty_table = schema.ignored, design, without_rows(frame)
        self.n_features_in_ = table.shape[1]
        if all(isinstance(label, str) for label in table.columns):
            self.feature_names_in_ = table.columns.to_numpy(object)
        else:
            self.__dict__.pop("feature_names_in_", None)
        self.refined_ = fit.refinement is not None and bool(fit.refinement.get("keeps_networks", False))
        self._declared_overrides: dict[int, Override] = {}
        # Loaded now, since scikit-learn expects a prediction to leave an estimator as it was.
        _ = self._apply_rule_choices(RuleChoices(bool(self.find_rules)))._ensemble
        return self

    def _apply_rule_choices(self, choices: RuleChoices) -> Self:
        self._choices, self._rules = choices, self._rule_findings.rules_in_force(choices)
        self.__dict__.pop("_ensemble", None)
        return self

    @property
    def _schema(self) -> Schema:
        if not hasattr(self, "_fitted_schema"):
            raise NotFitted("This CrossCat has not been fitted. Call fit(frame) first.")
        return self._fitted_schema

    @errors_as_invalid_input()
    def _read(self, frame: Frame) -> pd.DataFrame:
        table = self._schema.read(as_table(frame))
        warn_of_misnamed_columns(table.columns, self._schema.labels, self._schema.columns)
        return table

    @cached_property
    def _models(self) -> Ensemble:
        _ = self._schema
        return FAMILIES[DEFAULT_FAMILY].load(*self._fit)

    @cached_property
    def _rule_findings(self) -> RuleSearch:
        return RuleSearch(replace(self._schema.dataset, groups=self._weights_and_groups.groups))

    @cached_property
    def _rules(self) -> list[Rule]:
        return self._rule_findings.rules_in_force(self._choices)

    @cached_property
    def _overrides(self) -> FittedOverrides:
        dataset = self._dataset
        return fit_overrides(list(self._declared_overrides.values()), dataset)

    @cached_property
    def _ensemble(self) -> Ensemble:
        return with_rules(
            with_overrides(self._models, self._overrides, self._rules), self._rules, self._schema.variables
        )

    @cached_property
    def _dataset(self) -> Dataset:
        return with_cached_columns(
            replace(
                self._schema.dataset, weights=self._weights_and_groups.weights, groups=self._weights_and_groups.groups
            )
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in _CACHED_ATTRIBUTES}

    def __repr__(self) -> str:
        if not hasattr(self, "_fitted_schema"):
            return f"CrossCat(n_models={self.n_models!r}), not fitted"
        shape = f"{len(self._fitted_schema.index):,} rows and {len(self._fitted_schema.labels):,} columns"
        notes = "".join(f"\n  {label!r} is set aside: {reason}" for label, reason in self.ignored_.items())
        return f"CrossCat(n_models={len(self._fit.models)}), fitted to {shape}{notes}"


def _warn_of_repeated_units(table: pd.DataFrame, schema: Schema) -> None:
    names = [str(label) for label in table.columns]
    if found := find_repeated_key(names, lambda place: table.iloc[:, place], schema.variables):
        warn(f"{found[1]} To allow for that, pass groups={found[0]!r} to fit.")
