"""Models that weigh alternative distributions of the same columns: mixtures, classifiers and k-means."""
