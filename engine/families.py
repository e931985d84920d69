"""The kinds of generator, by the names that `USING` takes."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import pandas as pd

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.errors import Error
from bayesloom.engine.models.generators import families
from bayesloom.engine.models.generators.arguments import configure
from bayesloom.engine.network.hyperparameters import MOST_COLUMNS, is_trainable, seconds_to_train
from bayesloom.engine.protocol import Dataset, Ensemble, Family, Learner, Listable, Refiner
from bayesloom.engine.store.catalog import Generator
from bayesloom.engine.variables.variable import Variable


class _CrossCat(Family):
    has_views = True

    def configure(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], variables: Sequence[Variable]
    ) -> Mapping[str, Any]:
        options = {name.lower(): value for name, value in keywords.items()}
        if arguments or options.keys() - {"refine"}:
            raise Error("A crosscat generator learns its own size, and takes no arguments but refine = false.")
        if not isinstance(options.get("refine", True), bool):
            raise Error(f"refine must be true or false; it is {options['refine']!r}.")
        return options

    # numba is imported only when models are first needed, so that loading the extension stays quick.
    def learner(self, dataset: Dataset, options: Mapping[str, Any], seed: int) -> Learner:
        from bayesloom.engine.crosscat.learner import CrossCatLearner

        return CrossCatLearner(dataset, options, seed)

    def refines(self, options: Mapping[str, Any]) -> bool:
        return bool(options.get("refine", True))

    def refiner(self, dataset: Dataset, seed: int) -> Refiner:
        def learner(models: Sequence[Arrays], n_models: int, previous: Arrays | None) -> Learner:
            from bayesloom.engine.refinement.learner import RefinementLearner

            return RefinementLearner(dataset, seed, models, n_models, previous)

        return Refiner(seconds_to_train(dataset), learner)

    def load(
        self, models: Mapping[int, Arrays], variables: Sequence[Variable], refinement: Arrays | None = None
    ) -> Ensemble:
        if refinement is not None:
            from bayesloom.engine.refinement.ensemble import load as load_refined

            return load_refined(models, variables, refinement)
        from bayesloom.engine.crosscat.query.ensemble import load

        return load(list(models.values()), variables)


class _Parametric(Family):
    """A mixture, classifier, network or sequence model: one of the modules of models/generators/families."""

    has_views = False

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def listings(self) -> frozenset[str]:
        from bayesloom.engine.models.generators.fitting import family_module

        return family_module(self._name).LISTINGS

    def configure(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], variables: Sequence[Variable]
    ) -> Mapping[str, Any]:
        from bayesloom.engine.models.generators.fitting import family_module

        return configure(self._name, family_module(self._name).ARGUMENTS, arguments, keywords, variables)

    def learner(self, dataset: Dataset, options: Mapping[str, Any], seed: int) -> Learner:
        from bayesloom.engine.models.generators.learner import ModelLearner

        return ModelLearner(self._name, dataset, options, seed)

    def load(
        self, models: Mapping[int, Arrays], variables: Sequence[Variable], refinement: Arrays | None = None
    ) -> Ensemble:
        from bayesloom.engine.models.generators.learner import load

        return load(list(models.values()), variables)


DEFAULT_FAMILY = "crosscat"
FAMILIES: dict[str, Family] = {
    DEFAULT_FAMILY: _CrossCat(),
    **{module.name: _Parametric(module.name) for module in pkgutil.iter_modules(families.__path__)},
}
SYNONYMS = {"loom": DEFAULT_FAMILY, "cgpm": DEFAULT_FAMILY}


def require_following(family: Family, options: Mapping[str, Any], dataset: Dataset) -> None:
    """Refuse a fit whose answers would describe the sample, where those of the weighted population were asked for."""
    if dataset.weights is not None and not (family.refines(options) and is_trainable(dataset)):
        raise Error(
            "Only the refined model follows weights. It needs CrossCat with refine on, and at most 1,000 columns."
        )
    if dataset.groups is not None and family.has_views and len(dataset.variables) > MOST_COLUMNS:
        raise Error(f"Groups are allowed for in at most {MOST_COLUMNS:,} columns. Ignore some.")


def family_of(generator: Generator) -> Family:
    if generator.family not in FAMILIES:
        raise Error(f"Generator {generator.name!r} is a {generator.family}, which this version does not know.")
    return FAMILIES[generator.family]


def arguments_of(name: str) -> list[str]:
    """The keys that `USING name(...)` takes; none for an unknown name."""
    from bayesloom.engine.models.generators.fitting import family_module

    family = SYNONYMS.get(name, name)
    return (
        ["refine"] if family == DEFAULT_FAMILY else list(family_module(family).ARGUMENTS) if family in FAMILIES else []
    )


def has_views(generator: Generator) -> bool:
    return generator.family in FAMILIES and FAMILIES[generator.family].has_views


def listing(generator: Generator, name: str, ensemble: Callable[[], Ensemble]) -> pd.DataFrame:
    """The `edges` or `states` of the first model, since those of different models do not correspond."""
    if name not in family_of(generator).listings:
        able = " or ".join(known for known, family in FAMILIES.items() if name in family.listings)
        raise Error(f"A {generator.family} generator has no {name}; a {able} generator has.")
    return cast(Listable, ensemble().models[0]).listing(name)
