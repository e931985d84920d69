"""The Python door that needs no database."""

from bayesloom.engine.estimator.crosscat import CrossCat
from bayesloom.engine.estimator.synthesis import synthesize

__all__ = ["CrossCat", "synthesize"]
