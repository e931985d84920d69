"""The arguments that `CrossCat` and its adapters for scikit-learn share."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bayesloom.engine.errors import Error
from bayesloom.engine.estimator.arguments import check_settings
from bayesloom.engine.limits import MAX_MODELS
from bayesloom.engine.models.data.checks import InvalidInput, whole_number
from bayesloom.engine.models.not_fitted import NotFitted


@contextmanager
def errors_as_invalid_input() -> Iterator[None]:
    """Let a mistake in this block be caught as ours or as a ValueError, whichever library found it."""
    try:
        yield
    except (InvalidInput, NotFitted):
        raise
    except Error as error:
        raise InvalidInput(error.message) from None


class CrossCatSettings(BaseEstimator):  # type: ignore[misc]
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
        progress: bool = False,
    ) -> None:
        self.n_models = n_models
        self.stattypes = stattypes
        self.max_seconds = max_seconds
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.informative_blanks = informative_blanks
        self.client = client
        self.refine = refine
        self.find_rules = find_rules
        self.progress = progress

    def _check_settings(self) -> None:
        for name in ("refine", "find_rules", "progress"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise Error(f"{name} must be True or False; it is {getattr(self, name)!r}.")
        whole_number("n_models", self.n_models, 1, MAX_MODELS)
        check_settings(self.stattypes, self.max_seconds)
        if not pd.api.types.is_list_like(self.informative_blanks):
            raise Error(f"informative_blanks must be a list of columns; it is {self.informative_blanks!r}.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """Clone the estimator. A cluster's client cannot be copied, so the clone shares it."""
        alone = type(self).__new__(type(self))
        alone.__dict__.update(self.__dict__, client=None)
        twin: Self = BaseEstimator.__sklearn_clone__(alone)
        twin.client = self.client
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"client": None}
