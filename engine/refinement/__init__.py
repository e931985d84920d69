"""Refining CrossCat models: train networks, judge them on held-out rows, and answer with the better."""
