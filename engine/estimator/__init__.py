"""The Python door that needs no database."""

from bayesloom.engine.estimator.adapters import (
    CrossCatClassifier,
    CrossCatImputer,
    CrossCatOutlierDetector,
    CrossCatRegressor,
)
from bayesloom.engine.estimator.crosscat import CrossCat
from bayesloom.engine.estimator.synthesis import synthesize

__all__ = [
    "CrossCat",
    "CrossCatClassifier",
    "CrossCatImputer",
    "CrossCatOutlierDetector",
    "CrossCatRegressor",
    "synthesize",
]
