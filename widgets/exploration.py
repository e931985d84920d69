"""The population that a workbench, or a panel on its own, is exploring."""

import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayesloom.engine.bql.parameters import Parameters
from bayesloom.engine.errors import Error
from bayesloom.engine.facade import DatabaseFacade, GeneratorInfo, ModelsByState, PopulationInfo, quote
from bayesloom.engine.running.jobs import Job
from bayesloom.engine.variables.variable import Variable

_MOST_ANSWERS = 24
_SAMPLE_ROWS = 10_000
T = TypeVar("T")


def quote_list(names: Iterable[str]) -> str:
    """Names as BQL lists them."""
    return ", ".join(map(quote, names))


class Exploration:
    """The state that a workbench's panels share, and the pieces from which they write BQL about its population."""

    def __init__(self, database: DatabaseFacade, population: str, setup: Iterable[str] = (), index: Any = None) -> None:
        """`setup` is the BQL that made the population, and `index` that of the DataFrame it was made from."""
        self.database = database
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
        self._population = database.population(population)
        self._index = index
        self._answers: dict[str, pd.DataFrame] = {}
        self._answered_at = -1

    @property
    def revision(self) -> tuple[int, str | None]:
        """It changes whenever what a panel has drawn may be out of date."""
        return self.database.revision, self.generator_name

    @property
    def population(self) -> PopulationInfo:
        """The population as it is now. It is followed through a renaming, and through being made anew."""
        renamed = [known for known in self.database.populations() if known.id == self._population.id]
        self._population = renamed[0] if renamed else self.database.population(self._population.name)
        return self._population

    @property
    def generators(self) -> list[GeneratorInfo]:
        return self.database.generators(self.population.name)

    @property
    def generator(self) -> GeneratorInfo | None:
        """The one chosen; or else CrossCat, which every panel can ask; or else another that has models."""
        usable = [
            known
            for known in self.generators
            if known.name == self.generator_name or known.has_views or self.database.models(known.name).initialized
        ]
        return min(usable, key=lambda known: (known.name != self.generator_name, not known.has_views), default=None)

    @property
    def models(self) -> ModelsByState:
        """Those of `generator`."""
        return self.database.models(generator.name) if (generator := self.generator) else ModelsByState()

    @property
    def job(self) -> Job | None:
        """The running analysis of `generator`. None also if the population is gone, as a panel then says."""
        try:
            return self.database.running_job(generator.name) if (generator := self.generator) else None
        except Error:
            return None

    @property
    def variables(self) -> dict[str, Variable]:
        """The modelled columns, by name."""
        return {variable.name: variable for variable in self.database.variables(self.population.name)}

    @property
    def columns(self) -> dict[str, str]:
        """Each column's SQL type, ignored ones included."""
        return self.database.columns(self.population.table)

    @property
    def n_rows(self) -> int:
        return self.database.count_rows(self.population.table)

    @property
    def n_blank(self) -> "pd.Series[int]":
        """The number of blanks in each column."""
        query = f"SELECT {', '.join(f'count(*) - count({quote(name)})' for name in self.columns)} FROM {self.table}"
        return self.cached_for_table("blanks", lambda: self.cached_query(query).iloc[0].set_axis(list(self.columns)))

    @property
    def table(self) -> str:
        """The table's name, quoted."""
        return quote(self.population.table)

    @property
    def quoted_population(self) -> str:
        return quote(self.population.name)

    @property
    def model_source(self) -> str:
        """What follows FROM in a model query."""
        generator = self.generator
        is_named = generator is not None and len(self.generators) > 1
        return self.quoted_population + (f" MODELED BY {quote(generator.name)}" if generator and is_named else "")

    @property
    def rowid(self) -> str:
        """A spelling of rowid that no column hides."""
        return "_rowid_" if any(column.lower() == "rowid" for column in self.columns) else "rowid"

    @property
    def sample(self) -> pd.DataFrame:
        """Enough rows to tell what each column is like. It is shared, and must not be changed."""
        return self.cached_for_table(
            "sample", lambda: self.query(f"SELECT * FROM {self.table}{self.where_sampled(_SAMPLE_ROWS)}")
        )

    @property
    def name_column(self) -> str | None:
        """A column that tells rows apart to a reader: the first of text whose values nearly all differ."""

        def find() -> str | None:
            texts = [name for name, kind in self.columns.items() if kind == "VARCHAR"]
            sample = self.sample[:2000]
            return next((name for name in texts if sample[name].nunique() > 0.9 * len(sample)), None)

        return self.cached_for_table("names", find)

    @property
    def rowid_and_name(self) -> str:
        """The start of a column list: `row`, which is the rowid, and `name` if rows have one."""
        return f'{self.rowid} AS "row"' + (f', {quote(name)} AS "name"' if (name := self.name_column) else "")

    def where_sampled(self, n_rows: int) -> str:
        """A WHERE clause, if one is needed, that keeps about so many rows, and always the same ones."""
        stride = -(-self.n_rows // n_rows)
        return "" if stride <= 1 else f" WHERE hash({self.rowid}) % {stride} = 0"

    def has_rowid_in(self, rowids: Iterable[Any]) -> str:
        """A condition that keeps just these rows."""
        return f"{self.rowid} IN ({', '.join(map(str, rowids)) or 'NULL'})"

    def query(self, bql: str, params: Parameters = None) -> pd.DataFrame:
        """A query's result under the table's own column names, with no column made its index."""
        return self.database.query(bql, params)

    def cached_query(self, bql: str) -> pd.DataFrame:
        """Like `query`, but the latest results are kept until the database changes."""
        if self._answered_at != (revision := self.database.revision):
            self._answers, self._answered_at = {}, revision
        if (answer := self._answers.pop(bql, None)) is None:
            answer = self.query(bql)
        self._answers = dict(list(self._answers.items())[-_MOST_ANSWERS:]) | {bql: answer}
        return answer.copy()

    def with_chart_dtypes(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give rows the dtypes that charts go by.

        Ordinal labels get their order. Numbers that are labels become objects, which are not put on a scale.
        Dates as text become timestamps.
        """
        kinds: dict[str, Any] = {}
        for name, variable in self.variables.items():
            if name in rows and variable.date_example:
                rows = rows.copy(deep=False)
                rows[name] = variable.parsed(rows[name])
            elif name in rows and variable.labels is not None:
                is_number = pd.api.types.is_numeric_dtype(rows[name])
                if variable.support is None and is_number:
                    kinds[name] = object
                elif variable.support is not None and pd.api.types.is_string_dtype(rows[name].dropna()):
                    labels = variable.labels.union(pd.Index(rows[name].dropna().unique(), dtype=object), sort=False)
                    kinds[name] = pd.CategoricalDtype(labels, ordered=True)
        return rows.astype(kinds)

    def cached_for_table(self, key: str, compute: Callable[[], T]) -> T:
        """Keep a value that depends on the table alone, and so outlasts changes to the models."""
        return self.database.cached_for_table(self.population.table, key, compute)

    def selection(self, flat: bool = False) -> pd.DataFrame:
        """The picked rows. They are read only now, since a click on a large cluster should not wait for them."""
        rows = f"FROM {self.table} WHERE {self.rowid} IN :rowids ORDER BY {self.rowid}"
        rowids = {"rowids": self.selected_rowids}
        if flat:
            return self.query(f"SELECT * {rows}", rowids)
        return self.query_with_index(f"SELECT {self.rowid}, * {rows}", rowids)

    def query_with_index(self, bql: str, params: Parameters = None) -> pd.DataFrame:
        """Run a query of a rowid and `*`, and give the rows the index and labels of the DataFrame they came from."""
        rows = self.database.connection.execute(bql, params)
        assert rows is not None
        rowids, rows = rows.iloc[:, 0].to_numpy(np.int64), rows.iloc[:, 1:]
        # Any index but one of plain numbers is stored with the table, and has come back already.
        if not self.database.stores_index(self.population.table):
            is_original = self._index is not None and rowids.max(initial=0) <= len(self._index)
            rows = rows.set_axis(self._index[rowids - 1] if is_original else pd.Index(rowids, name="rowid"))
        return rows
