"""How `CrossCat` is made and fitted, and what it holds afterwards."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.estimator.arguments import as_generator, check_settings, check_whole, checked_weights
from bayesloom.engine.families import DEFAULT_FAMILY, FAMILIES
from bayesloom.engine.inference import comparison
from bayesloom.engine.inference.schema import Schema
from bayesloom.engine.limits import MAX_FITTED_ROWS, MAX_MODELS, require_at_most
from bayesloom.engine.network.recipe import is_trainable
from bayesloom.engine.overrides.ensemble import overriding
from bayesloom.engine.overrides.fitting import Fitted, Override, fit_overrides
from bayesloom.engine.protocol import Dataset, Ensemble
from bayesloom.engine.rules.ensemble import keeping
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.rules.standing import Choices, Findings
from bayesloom.engine.running.jobs import checked_client
from bayesloom.engine.running.threads import count_threads, limited_to
from bayesloom.engine.store.datasets import remembering

# Worked out when first needed, and never pickled.
_DERIVED = ("_ensemble", "_models", "_dataset", "_findings", "_rules", "_overrides", "_survey")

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


class CrossCatBase:
    """The settings and the fitted state, which the methods of `CrossCat` build on."""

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
        check_whole("n_models", self.n_models, 1, MAX_MODELS)
        check_settings(self.stattypes, self.max_seconds)
        if not pd.api.types.is_list_like(self.informative_blanks):
            raise Error(f"informative_blanks must be a list of columns; it is {self.informative_blanks!r}.")
        seed, n_threads = int(as_generator(self.random_state).integers(2**63)), count_threads(self.n_jobs)
        schema = Schema(frame, self.stattypes or {}, list(self.informative_blanks))
        require_at_most(len(frame), MAX_FITTED_ROWS, "The DataFrame has {} rows", "Fit a sample of it.")
        dataset = replace(schema.dataset, weights=checked_weights(sample_weight, frame))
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
        self._declared: dict[int, Override] = {}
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
    def _overrides(self) -> Fitted:
        dataset = self._dataset
        return fit_overrides(list(self._declared.values()), dataset)

    @cached_property
    def _ensemble(self) -> Ensemble:
        return keeping(overriding(self._models, self._overrides, self._rules), self._rules, self._schema.variables)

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
