"""Numerical routines that the models share. `compiled`, `lanes` and `normal_mixtures` load numba, which is slow."""
