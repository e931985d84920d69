"""The masked neural network that refines a CrossCat ensemble: given any of a row's cells, it predicts any other.

It is an any-order autoregressive density estimator. `docs/refinement.md` describes the model.
"""
