"""A population under study: its names as BQL spells them, and what panels have in common."""

import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayesloom.engine.bql.parameters import Parameters
from bayesloom.engine.connection import Connection
from bayesloom.engine.errors import Error
from bayesloom.engine.families import has_views
from bayesloom.engine.running.jobs import Job
from bayesloom.engine.store.catalog import Generator, Population, best_of
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWS, TABLES
from bayesloom.engine.variables.variable import Variable

_MOST_ANSWERS = 24
_SAMPLE_ROWS = 10_000
T = TypeVar("T")


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


class Study:
    def __init__(self, connection: Connection, population: str, setup: Iterable[str] = (), index: Any = None) -> None:
        """`setup` is the BQL that made the population, and `index` that of the DataFrame it was made from."""
        self.connection = connection
        self.catalog = connection.workspace.catalog
        # The statements that made the population, and each that a panel has changed it with since.
        self.history = list(setup)
        # What the import had to say.
        self.notes: list[str] = []
        # The rows last picked in any panel.
        self.selected_rowids: list[int] = []
        # None stands for the first CrossCat generator.
        self.generator_name: str | None = None
        # Clicks, cells and a finishing analysis all redraw panels, from threads of their own.
        self.lock = threading.RLock()
        # Set to break off the click that is being answered.
        self.click_stopped = threading.Event()
        self._population = self.catalog.population(population)
        self._index = index
        self._answers: dict[str, pd.DataFrame] = {}
        self._answered_at = -1

    @property
    def revision(self) -> tuple[int, str | None]:
        return self.connection.workspace.revision, self.generator_name

    @property
    def population(self) -> Population:
        """It is followed through a renaming, and through being made anew under its name."""
        renamed = [known for known in self.catalog.populations() if known.id == self._population.id]
        self._population = renamed[0] if renamed else self.catalog.population(self._population.name)
        return self._population

    @property
    def generators(self) -> list[Generator]:
        return self.catalog.generators(self.population)

    @property
    def generator(self) -> Generator | None:
        """The one chosen; or else CrossCat, which every panel can ask; or else another that has models."""
        usable = [
            known
            for known in self.generators
            if known.name == self.generator_name or has_views(known) or self.catalog.models(known)
        ]
        ranked = sorted(usable, key=lambda known: (known.name != self.generator_name, not has_views(known)))
        return ranked[0] if ranked else None

    @property
    def saved_models(self) -> list[int]:
        """Those that hold any work, even if they cannot answer just now."""
        statuses = self.catalog.models(generator) if (generator := self.generator) else {}
        return [number for number, status in statuses.items() if status.revision is not None]

    @property
    def fitted_models(self) -> list[int]:
        """Those that can answer. A query brings outdated ones up to date, unless an analysis is running."""
        statuses = self.catalog.models(generator) if (generator := self.generator) else {}
        revisions = {number: status.revision for number, status in statuses.items() if status.revision is not None}
        is_idle = self.job is None
        usable = [number for number, revision in revisions.items() if is_idle or revision == self.population.revision]
        return best_of(statuses, usable)

    @property
    def job(self) -> Job | None:
        """None also if the population is gone, which a panel says when it draws."""
        try:
            return self.connection.workspace.jobs.running_for(generator) if (generator := self.generator) else None
        except Error:
            return None

    @property
    def variables(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in self.catalog.variables(self.population)}

    @property
    def columns(self) -> dict[str, str]:
        """Each column's SQL type, ignored ones included."""
        return self.connection.workspace.tables.columns(self.population.table)

    @property
    def n_rows(self) -> int:
        return self.connection.workspace.tables.count(self.population.table)

    @property
    def n_blank(self) -> "pd.Series[int]":
        """For each column."""
        query = f"SELECT {', '.join(f'count(*) - count({quote(name)})' for name in self.columns)} FROM {self.table}"
        return self.about_table("blanks", lambda: self.ask(query).iloc[0].set_axis(list(self.columns)))

    @property
    def table(self) -> str:
        return quote(self.population.table)

    @property
    def modelled(self) -> str:
        """What follows FROM in a model query."""
        generator = self.generator
        is_named = generator is not None and len(self.generators) > 1
        return quote(self.population.name) + (f" MODELED BY {quote(generator.name)}" if generator and is_named else "")

    @property
    def rowid(self) -> str:
        """A spelling of rowid that no column hides."""
        return "_rowid_" if any(column.lower() == "rowid" for column in self.columns) else "rowid"

    @property
    def sample(self) -> pd.DataFrame:
        """Enough rows to tell what each column is like. It is shared, and must not be changed."""
        return self.about_table("sample", lambda: self.query(f"SELECT * FROM {self.table}{self.sampled(_SAMPLE_ROWS)}"))

    @property
    def name_column(self) -> str | None:
        """A column that tells rows apart to a reader: the first of text whose values nearly all differ."""

        def find() -> str | None:
            texts = [name for name, kind in self.columns.items() if kind == "VARCHAR"]
            sample = self.sample[:2000]
            return next((name for name in texts if sample[name].nunique() > 0.9 * len(sample)), None)

        return self.about_table("names", find)

    @property
    def identity(self) -> str:
        """The start of a column list: `row`, which is the rowid, and `name` if rows have one."""
        return f'{self.rowid} AS "row"' + (f', {quote(name)} AS "name"' if (name := self.name_column) else "")

    def sampled(self, n_rows: int) -> str:
        """A WHERE clause, if one is needed, that keeps about so many rows, and always the same ones."""
        stride = -(-self.n_rows // n_rows)
        return "" if stride <= 1 else f" WHERE hash({self.rowid}) % {stride} = 0"

    def query(self, bql: str, params: Parameters = None) -> pd.DataFrame:
        """A query's result under the table's own column names, with no column made its index."""
        with self.connection.workspace.tables.flat():
            return self._execute(bql, params)

    def ask(self, bql: str) -> pd.DataFrame:
        """The same, remembered until the database changes."""
        if self._answered_at != (revision := self.connection.workspace.revision):
            self._answers, self._answered_at = {}, revision
        if (answer := self._answers.pop(bql, None)) is None:
            answer = self.query(bql)
        self._answers = dict(list(self._answers.items())[-_MOST_ANSWERS:]) | {bql: answer}
        return answer.copy()

    def for_drawing(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Ordinal labels get their order. Numbers that are labels become objects, which are not put on a scale."""
        kinds: dict[str, Any] = {}
        for name, variable in self.variables.items():
            if name in rows and variable.labels is not None:
                is_number = pd.api.types.is_numeric_dtype(rows[name])
                if variable.support is None and is_number:
                    kinds[name] = object
                elif variable.support is not None and pd.api.types.is_string_dtype(rows[name].dropna()):
                    labels = variable.labels.union(pd.Index(rows[name].dropna().unique(), dtype=object), sort=False)
                    kinds[name] = pd.CategoricalDtype(labels, ordered=True)
        return rows.astype(kinds)

    def about_table(self, key: str, compute: Callable[[], T]) -> T:
        """Something that depends on the table alone, and so outlasts changes to the models."""
        table = self.population.table.lower()
        return self.connection.workspace.database.cached((key, table), [TABLES, (ROWS, table)], compute)

    def selection(self, flat: bool = False) -> pd.DataFrame:
        """The picked rows. They are read only now, since a click on a large cluster should not wait for them."""
        where, rowids = (
            f"FROM {self.table} WHERE {self.rowid} IN :rowids ORDER BY {self.rowid}",
            {"rowids": self.selected_rowids},
        )
        return (
            self.query(f"SELECT * {where}", rowids)
            if flat
            else self.as_imported(f"SELECT {self.rowid}, * {where}", rowids)
        )

    def as_imported(self, bql: str, params: Parameters = None) -> pd.DataFrame:
        """For a query of a rowid and `*`: the rows as the DataFrame that they came from had them."""
        rows = self._execute(bql, params)
        rowids, rows = rows.iloc[:, 0].to_numpy(np.int64), rows.iloc[:, 1:]
        # Any index but one of plain numbers is stored with the table, and has come back already.
        if not self.connection.workspace.tables.origin(self.population.table).index:
            is_original = self._index is not None and rowids.max(initial=0) <= len(self._index)
            rows = rows.set_axis(self._index[rowids - 1] if is_original else pd.Index(rowids, name="rowid"))
        return rows

    def _execute(self, bql: str, params: Parameters) -> pd.DataFrame:
        result = self.connection.execute(bql, params)
        assert result is not None
        return result
