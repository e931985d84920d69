"""Densities, draws and predictions from stored models."""
