"""Hidden Markov models. `inference`, `training` and `sampling` build on `structure`, and `model` joins them."""

from bayesloom.engine.models.sequences.hmm.model import HiddenMarkovModel

__all__ = ["HiddenMarkovModel"]
