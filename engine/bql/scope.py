"""The model expressions of one query, and their evaluation in bulk."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.bql.items import Brackets, FunctionItem, Items, join_items, tokens_of
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.sources.base import QuerySource, as_arrow
from bayesloom.engine.bql.sources.rows import RowSource
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.frames import as_series
from bayesloom.engine.inference.conditions import Cells
from bayesloom.engine.pool import SingleModelEnsemble
from bayesloom.engine.protocol import Ensemble
from bayesloom.engine.running.progress import steps
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID

T = TypeVar("T")

# The type of the token that stands in for a model expression: the name of the column of its answers.
ANSWER = "ANSWER"

# Gives one value for each of a batch's entries, or one for them all.
Evaluate = Callable[["EntryBatch"], "Floats | pd.Series[Any]"]


@dataclass(frozen=True, eq=False)
class SqlArgument:
    """SQL inside a model expression."""

    offset: int | None
    # Compiled, if the value differs between entries; otherwise the value is known already.
    items: Items | None = None
    value: Any = None


@dataclass(frozen=True, eq=False)
class EntryBatch:
    """The entries that the models are asked about at once: rows, variables or pairs, as the query ranges over."""

    source: QuerySource
    keys: Ints
    # Where the question is put to one model at a time.
    model: Ensemble | None = None
    answers: dict[str, Any] = field(default_factory=dict)
    # The values of arguments that read an outer query's row, as DuckDB passed them.
    outer: Mapping[SqlArgument, Any] = field(default_factory=dict)
    _cells: dict[int, Floats] = field(default_factory=dict)
    _shared: dict[Hashable, Any] = field(default_factory=dict)
    _streams: dict[Hashable, np.random.Generator] = field(default_factory=dict)

    @property
    def ensemble(self) -> Ensemble:
        return self.source.population.ensemble if self.model is None else self.model

    @property
    def unrefined(self) -> Ensemble:
        return self.source.population.unrefined if self.model is None else self.model

    def cells(self, variables: Sequence[int]) -> Cells:
        """By variable, the entries' cells: numbers, or labels' codes, with NaN for a blank. Entries must be rows."""
        assert isinstance(self.source, RowSource)
        self._cells.update(self.source.cells(self.keys, [j for j in variables if j not in self._cells]))
        return {j: self._cells[j] for j in variables}

    def rng(self, expression: Hashable) -> np.random.Generator:
        """An expression's own random stream.

        Each part of a large table gets the same draws, and models asked one by one get what they would together.
        """
        return self._streams.setdefault(expression, self.source.population.repeatable_rng())

    def values(self, argument: SqlArgument) -> "pd.Series[Any]":
        """An argument's value for each entry, or one for them all."""
        if argument.items is None:
            return pd.Series([argument.value], dtype=object)
        if argument in self.outer:
            return as_series(self.outer[argument])
        if self.outer:
            raise Error("Model expressions cannot be nested in a subquery that reads an outer row.", argument.offset)
        relation = [*self.source.relation(self.keys, self.answers, argument.items), f"AS {quote(self.source.alias)}"]
        # A subquery makes a join, which may shuffle the entries.
        numbered = ["(SELECT *, row_number() OVER () AS bayesloom_place FROM", *relation, ")", relation[-1]]
        query = ["SELECT (", *argument.items, ") FROM", *numbered, "ORDER BY bayesloom_place"]
        return as_series(self.source.population.compiler.fetch(query)[0])

    def compute_once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Do work that several expressions need only once for each `key`."""
        if key not in self._shared:
            self._shared[key] = compute()
        value: T = self._shared[key]
        return value

    def by_model(self) -> Iterator["EntryBatch"]:
        """The same entries, for each model alone to answer."""
        for model in steps(self.ensemble.models):
            yield replace(self, model=SingleModelEnsemble(model), answers=dict(self.answers), _shared={})


class _ModelQuestion(NamedTuple):
    column: str
    offset: int | None
    evaluate: Evaluate


@dataclass
class QueryScope:
    """What one query ranges over, and the model expressions found in it so far."""

    source: QuerySource
    is_inferring: bool = False
    # The query's own names for its columns, in small letters, and what each stands for.
    aliases: dict[str, Items] = field(default_factory=dict)
    # Arguments that read a row of the query that this one is inside.
    outer: list[SqlArgument] = field(default_factory=list)
    # The variables whose SURPRISAL is asked for. They are worked out together.
    surprisal_targets: list[int] = field(default_factory=list)
    _questions: dict[Hashable, _ModelQuestion] = field(default_factory=dict)

    @property
    def population(self) -> QueryPopulation:
        return self.source.population

    @property
    def columns(self) -> list[str]:
        """The names of the columns that the answers will be in."""
        return [question.column for question in self._questions.values()]

    def has_column(self, name: str) -> bool:
        return any(name.lower() == column.lower() for column in self.source.columns)

    def ask(self, items: Items, evaluate: Evaluate, part: str = "") -> Token:
        """Note an expression, or one `part` of it, and return what stands in for it. One typed twice is asked once."""
        tokens, execution = tokens_of(items), self.population.compiler.execution
        key = (part, *(execution.bindings[t.start_pos].name if t.type == "PARAMETER" else _normal(t) for t in tokens))
        if key not in self._questions:
            # Named as it was typed, the column reads well in DuckDB's messages.
            column = execution.text(items) + part
            while self.has_column(column) or column.lower() in map(str.lower, self.columns):
                column += " "
            self._questions[key] = _ModelQuestion(column, tokens[0].start_pos, evaluate)
        return Token(ANSWER, quote(self._questions[key].column), tokens[0].start_pos, tokens[-1].end_pos)

    def answer(self, batch: EntryBatch) -> EntryBatch:
        """Add each expression's values to the batch. An inner expression comes before the one that it is in."""
        for column, offset, evaluate in steps(list(self._questions.values())):
            with located(offset):
                values = as_arrow(evaluate(batch))
            is_whole = len(values) == len(batch.keys)
            batch.answers[column] = values if is_whole else values.take(np.zeros(len(batch.keys), np.intp))
        return batch

    def correlated_answers(self) -> Items:
        """One row of answers, which DuckDB asks for once it knows the outer query's rows."""
        row = pa.struct([(column, pa.float64()) for column in self.columns])

        def answers(batch: EntryBatch) -> Any:
            return pa.StructArray.from_arrays([batch.answers[name].cast(pa.float64()) for name in row.names], row.names)

        return ["(SELECT unnest(", *self.for_outer_rows(answers, row), f"), 0 AS {ROWID})"]

    def for_outer_rows(self, compute: Callable[[EntryBatch], Any], arrow_type: Any, is_random: bool = False) -> Items:
        """A call that DuckDB makes with the outer query's rows. `compute` gets their batch, answered."""
        self.population.read_ahead()

        def call(*arrays: Any) -> Any:
            outer = dict(zip(self.outer, arrays, strict=True))
            return compute(self.answer(EntryBatch(self.source, np.zeros(len(arrays[0]), np.intp), outer=outer)))

        arguments = join_items(",", (argument.items or () for argument in self.outer))
        return [FunctionItem(call, arrow_type, is_random), "(", *arguments, ")"]


def _normal(token: Token) -> str:
    return unquote(token).lower() if token.type in ("WORD", "QUOTED") else str(token)


def has_answers(items: Items) -> bool:
    """Whether items hold a model expression. Those of a subquery, which is compiled already, do not count."""
    return any(
        has_answers(item.items) if isinstance(item, Brackets) else getattr(item, "type", "") == ANSWER for item in items
    )
