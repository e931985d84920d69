"""Models whose observations are whole sequences."""
