"""Tables, populations and models, kept in one DuckDB database."""
