"""The error for a model that is used before it is fitted. It stands apart because it imports scikit-learn."""

from sklearn.exceptions import NotFittedError

from bayesloom.engine.errors import Error


class NotFitted(Error, NotFittedError):  # type: ignore[misc]
    """A question put to a model before `fit`. It can be caught as bayesloom's error or as scikit-learn's."""
