"""The kinds of generator, by the names that `USING` takes."""

from collections.abc import Mapping, Sequence
from typing import Any

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.errors import Error
from bayesloom.engine.models.generators.options import SIGNATURES, configure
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
        from bayesloom.engine.crosscat.ensemble import load

        return load(models, variables)


class _Parametric:
    """A mixture, classifier, network or sequence model."""

    def __init__(self, name: str) -> None:
        self._name = name

    def configure(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], variables: Sequence[Variable]
    ) -> Mapping[str, Any]:
        return configure(self._name, arguments, keywords, variables)

    def learner(self, dataset: Dataset, options: Mapping[str, Any], seed: int) -> Learner:
        from bayesloom.engine.models.generators.learner import ModelLearner

        return ModelLearner(self._name, dataset, options, seed)

    def load(self, models: Sequence[Arrays], variables: Sequence[Variable]) -> Ensemble:
        from bayesloom.engine.models.generators.learner import load

        return load(models, variables)


FAMILIES: dict[str, Family] = {"crosscat": _CrossCat(), **{name: _Parametric(name) for name in SIGNATURES}}
SYNONYMS = {"loom": "crosscat", "cgpm": "crosscat"}
