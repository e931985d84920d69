"""What the tests of commands and storage share."""

import numpy as np
import pandas as pd
import pytest

import bayesloom

MODELLED = """
CREATE POPULATION p FOR t (x, y NUMERICAL; g NOMINAL; n COUNTS; IGNORE spare);
CREATE GENERATOR m FOR p;
INITIALIZE 2 MODELS FOR m
"""


def two_groups(n_rows=60):
    """x, y and g follow the group; n and spare are noise."""
    rng, group = np.random.default_rng(0), np.arange(n_rows) % 2
    return pd.DataFrame(
        {
            "x": 8.0 * group + rng.normal(size=n_rows),
            "y": -8.0 * group + rng.normal(size=n_rows),
            "g": np.where(group, "b", "a"),
            "n": rng.poisson(3, n_rows),
            "spare": rng.normal(size=n_rows),
        }
    )


class Session:
    """A connection that keeps its notes."""

    def __init__(self, path=None, **options):
        self.connection = bayesloom.connect(path, **options)
        self.workspace, self.notes = self.connection.workspace, []
        self.workspace.listeners.on_note = self.notes.append

    def __call__(self, text, params=None):
        return self.connection.execute(text, params)

    def column(self, text, params=None):
        return self(text, params).iloc[:, 0].tolist()

    def value(self, text, params=None):
        [value] = self.column(text, params)
        return value

    def variables(self, population="p"):
        catalog = self.workspace.catalog
        return {variable.name: variable for variable in catalog.variables(catalog.population(population))}

    def model(self, number=0, generator="m"):
        return self.workspace.catalog.read_model(self.workspace.catalog.generator(generator), number)

    def iterations(self):
        return self.column("SELECT iterations FROM bayesdb_generator_model")

    def everything(self):
        """All that is stored, read past every cache."""
        rows = self.workspace.database.rows
        tables = rows("SELECT database_name, schema_name, table_name FROM duckdb_tables() ORDER BY ALL")
        views = rows("SELECT view_name FROM duckdb_views() WHERE NOT internal ORDER BY ALL")
        quoted = [".".join(f'"{part}"' for part in table) for table in tables]
        return views, {name: rows(f"SELECT COLUMNS(*)::VARCHAR FROM {name} ORDER BY ALL") for name in quoted}

    def refuses(self, text, match, params=None):
        """The statement fails with this message, and changes nothing."""
        before = self.everything()
        with pytest.raises(bayesloom.Error, match=match) as caught:
            self(text, params)
        assert self.everything() == before
        assert "bayesloom_" not in caught.value.message.replace("'_bayesloom_rowid' is reserved", "")
        return caught.value

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.connection.close()
