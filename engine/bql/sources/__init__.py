"""What a query ranges over: rows, pairs of rows, or a short list of things such as variables.

A source finds the keys of the entries that a condition keeps, before any model is asked about them.
Later it lays the models' answers beside those entries, as a relation for the rest of the query.
"""
