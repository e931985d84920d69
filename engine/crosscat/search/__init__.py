"""Finding a good state to start from: subsample annealing, proposals of whole views, and covariance blocks."""
