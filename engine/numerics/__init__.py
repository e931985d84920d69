"""Compiled arithmetic that the families share."""
