"""The conventions that scikit-learn's tools expect of a model."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any, Self

from bayesloom.engine.errors import unknown
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.training.loop import OPTION_NAMES, Options


class Configurable(Model):
    """Remembers its constructor's arguments, in the way that scikit-learn's tools expect."""

    def configure(self, options: Mapping[str, Any], **given: Any) -> None:
        Options.of(options)
        self.options, self._given = dict(options), given

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        defaults = Options.of(self.default_options)
        return {name: getattr(defaults, name) for name in OPTION_NAMES} | self._given | dict(self.options)

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() - self.get_params().keys():
            raise unknown("parameter", name, self.get_params())
        self.__dict__ = vars(type(self)(**self._given | dict(self.options) | params))
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**copy.deepcopy(self._given), **self.options)

    def __sklearn_is_fitted__(self) -> bool:
        return self.is_fitted

    def arguments(self) -> dict[str, Any]:
        names = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in names if name in self.saved_names()}

    def saved_names(self) -> tuple[str, ...]:
        return self.parameter_names
