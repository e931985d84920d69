"""The conventions that scikit-learn's tools expect of a model."""

import copy
import inspect
import traceback
from collections.abc import Mapping
from typing import Any, Self

from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.models.data.reading import as_array
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.training.loop import OPTION_NAMES, Options


class Configurable(Model):
    """Remembers its constructor's arguments, in the way that scikit-learn's tools expect."""

    # Like scikit-learn's estimators, one that was given no parameters starts afresh at each fit.
    restarts = False

    def configure(self, options: Mapping[str, Any], **given: Any) -> None:
        Options.of(options)
        self.options, self._given = dict(options), given

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        defaults = Options.of(self.default_options)
        return {name: getattr(defaults, name) for name in OPTION_NAMES} | self._given | dict(self.options)

    def set_params(self, **params: Any) -> Self:
        """A change to the training options alone keeps what has been learned."""
        for name in params.keys() - self.get_params().keys():
            raise unknown("parameter", name, self.get_params())
        if params.keys() <= set(OPTION_NAMES):
            self.configure(dict(self.options) | params, **self._given)
        else:
            self._remake(params)
        return self

    def _remake(self, changes: Mapping[str, Any]) -> None:
        self.__dict__ = vars(type(self)(**self._given | dict(self.options) | dict(changes)))

    def __sklearn_clone__(self) -> Self:
        return type(self)(**copy.deepcopy(self._given), **self.options)

    def __sklearn_is_fitted__(self) -> bool:
        return self.is_fitted

    def reset(self) -> None:
        if self.restarts and self.width is not None and not self.frozen:
            self._remake({})

    def positional_weights(self, second: Any) -> Any:
        """The weights that `fit(X, second)` means. Every model takes them there, but scikit-learn puts `y` there."""
        if second is None or _is_called_by_scikit_learn():
            return None
        if self.restarts and as_array(second, "weights").dtype.kind != "f":
            raise Error(
                "The second argument of fit could be weights or labels. Name it: weights=, labels=, or y= to ignore it."
            )
        return second

    def arguments(self) -> dict[str, Any]:
        names = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in names if name in self.saved_names()}

    def saved_names(self) -> tuple[str, ...]:
        return self.parameter_names


def _is_called_by_scikit_learn() -> bool:
    """Its pipelines and searches pass `y` by position, so only the caller tells it from weights."""
    packages = (
        str(frame.f_globals.get("__name__")).partition(".")[0]
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    return next((package for package in packages if package != "bayesloom"), None) == "sklearn"
