"""Pairs of rows, as what a query ranges over. They are too many to list without counting them first."""

import numpy as np
import pyarrow as pa

from bayesloom.engine.arrays import Ints
from bayesloom.engine.bql.items import Item, Items, TableItem, names_in
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.rowids import whole_row
from bayesloom.engine.bql.sources.base import BYTES_A_PAIR, Answers, QueryContext, QuerySource
from bayesloom.engine.bql.sources.rows import RowSource
from bayesloom.engine.errors import Error
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.tables import ROWID

MAX_PAIRS = 100_000_000
# So many can be listed without a second thought.
_FEW_PAIRS = 1_000_000


class RowPairSource(QuerySource):
    """Ordered pairs of the table's rows. A key is two rowids."""

    context = QueryContext.ROW_PAIR
    leading = ("rowid0", "rowid1")
    columns = (*leading, "r0", "r1")

    def __init__(self, population: QueryPopulation) -> None:
        super().__init__(population)
        self.alias = population.name
        self._rowids = population.dataset.rowids

    def _side(self, side: int) -> list[Item]:
        return [
            "(SELECT *,",
            f"{ROWID} AS rowid{side} FROM",
            *RowSource(self.population).all_entries(),
            f") AS r{side}",
        ]

    def keys(self, where: Items, limit: int | None) -> Ints:
        n_rows = len(self._rowids)
        if not where:
            self._require_room(n_pairs := n_rows**2 if limit is None else min(n_rows**2, limit))
            return self._rowids.take(np.column_stack(np.divmod(np.arange(n_pairs), max(n_rows, 1))))
        if limit is None or not n_rows:
            return self._matching_keys(where, "")
        # Sorting every pair to find the first few would take for ever, so look ever further down the table.
        reach = max(_FEW_PAIRS // n_rows, 1)
        while True:
            last = self._rowids[min(reach, n_rows) - 1]
            keys = self._matching_keys([*where, f"AND rowid0 <= {last}"], f"LIMIT {limit}")
            if len(keys) == limit or reach >= n_rows:
                return keys
            reach *= 4

    def _matching_keys(self, where: Items, limit: str) -> Ints:
        fetch, pairs = self.population.compiler.fetch, ["FROM", *self._side(0), ",", *self._side(1), *where]
        if len(self._rowids) ** 2 > _FEW_PAIRS:
            counted = ["SELECT count(*) FROM (SELECT 1 FROM (SELECT 1", *pairs, limit, f") LIMIT {MAX_PAIRS + 1})"]
            self._require_room(fetch(counted)[0][0].as_py(), is_exact=False)
        found = fetch(["SELECT rowid0, rowid1", *pairs, "ORDER BY rowid0, rowid1", limit])
        return np.column_stack([column.to_numpy() for column in found.columns])

    def _require_room(self, n_pairs: int, is_exact: bool = True) -> None:
        advice = "Narrow it with a LIMIT, or with a WHERE on rowid0, rowid1, r0.column or r1.column."
        if n_pairs > MAX_PAIRS:
            size = f"{n_pairs:,}" if is_exact else f"too many of the {len(self._rowids) ** 2:,}"
            raise Error(
                f"This asks for {size} pairs of rows, and the limit is {MAX_PAIRS:,}. {advice}", self.population.offset
            )
        require_memory(n_pairs * BYTES_A_PAIR, f"A result of {n_pairs:,} pairs", advice, self.population.offset)

    def relation(self, keys: Ints, answers: Answers, readers: Items) -> Items:
        pairs = TableItem(pa.table({"rowid0": keys[:, 0], "rowid1": keys[:, 1], **answers}))
        if names_in(readers).isdisjoint(("r0", "r1")):
            return [pairs]
        rows, joins = RowSource(self.population), list[Item]()
        shown = [name for name in rows.columns if name not in rows.hidden or name in names_in(readers)]
        for side in (0, 1):
            struct = f"{ROWID} AS rowid{side}{whole_row(f'r{side}', shown)}"
            joins += [f"JOIN (SELECT {struct} FROM", *rows.all_entries(), f") USING (rowid{side})"]
        return ["(SELECT * FROM", pairs, *joins, "ORDER BY rowid0, rowid1)"]
