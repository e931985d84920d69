"""The kinds of generator, by the names that `USING` takes."""

import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.errors import Error
from bayesloom.engine.models.generators import families
from bayesloom.engine.models.generators.arguments import configure
from bayesloom.engine.protocol import Dataset, Ensemble, Family, Learner
from bayesloom.engine.variables.variable import Variable


class _CrossCat:
    def configure(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], variables: Sequence[Variable]
    ) -> Mapping[str, Any]:
        if arguments or keywords:
            raise Error("A crosscat generator takes no arguments: it learns its own size.")
        return {}

    # numba is imported only when models are first needed, so that loading the extension stays quick.
    def learner(self, dataset: Dataset, options: Mapping[str, Any], seed: int) -> Learner:
        from bayesloom.engine.crosscat.learner import CrossCatLearner

        return CrossCatLearner(dataset, options, seed)

    def load(self, models: Sequence[Arrays], variables: Sequence[Variable]) -> Ensemble:
        from bayesloom.engine.crosscat.query.ensemble import load

        return load(models, variables)


class _Parametric:
    """A mixture, classifier, network or sequence model: one of the modules of models/generators/families."""

    def __init__(self, name: str) -> None:
        self._name = name

    def configure(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], variables: Sequence[Variable]
    ) -> Mapping[str, Any]:
        from bayesloom.engine.models.generators.fitting import recipe_of

        return configure(self._name, recipe_of(self._name).ARGUMENTS, arguments, keywords, variables)

    def learner(self, dataset: Dataset, options: Mapping[str, Any], seed: int) -> Learner:
        from bayesloom.engine.models.generators.learner import ModelLearner

        return ModelLearner(self._name, dataset, options, seed)

    def load(self, models: Sequence[Arrays], variables: Sequence[Variable]) -> Ensemble:
        from bayesloom.engine.models.generators.learner import load

        return load(models, variables)


FAMILIES: dict[str, Family] = {
    "crosscat": _CrossCat(),
    **{module.name: _Parametric(module.name) for module in pkgutil.iter_modules(families.__path__)},
}
SYNONYMS = {"loom": "crosscat", "cgpm": "crosscat"}
