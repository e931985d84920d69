"""The Bayesian Query Language: parsing, compiling to SQL, and running."""
