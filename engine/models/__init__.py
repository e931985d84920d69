"""Distributions, and the mixtures, classifiers, sequence models and networks that are built from them."""
