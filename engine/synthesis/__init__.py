"""Synthetic tables for sharing: what each column may show, a model fitted to only that, and a report on it."""
