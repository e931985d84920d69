"""GIVEN clauses and events: values, ranges and sets of a population's variables."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.bql.compiler import is_query
from bayesloom.engine.bql.items import Brackets, Item, Items, is_name, names_in, split
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.query_reader import QueryReader
from bayesloom.engine.bql.rowids import free_rowid_names
from bayesloom.engine.bql.scope import EntryBatch, SqlArgument
from bayesloom.engine.bql.tokens import Token
from bayesloom.engine.errors import Error, Impossible, located
from bayesloom.engine.frames import as_series
from bayesloom.engine.inference.conditions import Cells, encode_given, region, select
from bayesloom.engine.protocol import Event, all_of
from bayesloom.engine.running.progress import steps

_RELATIONS = {
    **dict.fromkeys(("= =", "="), "IN"),
    **dict.fromkeys(("< >", "! ="), "NOT IN"),
    "< =": "<=",
    "> =": ">=",
    "<": "<",
    ">": ">",
}
_MOST_TERMS = 4096


class Comparison(NamedTuple):
    """One variable against constants or SQL, as in `a > 1` or `a IN (1, 2)`."""

    variable: int
    # As `conditions.region` takes it.
    relation: str
    operands: tuple[SqlArgument, ...]
    offset: int | None


# A sum of conjunctions, each added or subtracted.
Formula = list[tuple[int, tuple[Comparison, ...]]]
# A comparison's intervals for the entries at hand; None if a NULL leaves them open.
Regions = Callable[[Comparison], Floats | None]


class EntryGroup(NamedTuple):
    """Entries whose ranges are the same, so that the models can be asked about them together."""

    places: Ints | slice
    cells: Cells
    event: Event
    regions: Regions


@dataclass
class GivenClause:
    """Conditions on a population's variables, as GIVEN lists them."""

    population: QueryPopulation
    values: dict[int, SqlArgument] = field(default_factory=dict)
    ranges: list[Comparison] = field(default_factory=list)
    # Variables named without a value; None for `*`.
    unvalued: list[int] | None = field(default_factory=list)
    # The row whose other cells are conditions too.
    rowid: SqlArgument | None = None

    @classmethod
    def read(cls, reader: QueryReader) -> "GivenClause":
        """Read `[GIVEN (condition, ...)]`."""
        given = cls(reader.population)
        if reader.accept("GIVEN"):
            if reader.accept("*"):
                given.unvalued = None
            else:
                given.add(reader, reader.group())
        return given

    def add(self, reader: QueryReader, group: Brackets) -> None:
        """Read the conditions in a pair of brackets."""
        group = group.with_items(self.population.compiler.expand_columns(group.items, is_qualified=False))
        for part in reader.parts(group, ",", "AND"):
            if part.sees("("):
                self.add(part, part.group())
            elif part.accept("*"):
                self.unvalued = None
            elif is_name(name := part.peek()) and names_in([name]) <= {*free_rowid_names(self.population.columns)}:
                part.take()
                part.expect("=")
                self.rowid = part.argument(part.rest())
            elif turned := _read_reversed_comparison(part):
                self.add(part, group.with_items(turned))
            else:
                self._add_condition(part)
            part.finish(",", ")")

    def _add_condition(self, part: QueryReader) -> None:
        if len(split(part.items, "OR")) > 1:
            raise Error("Conditions cannot be joined by OR. For several values of one variable, use IN.", part.offset)
        offset, variable = part.offset, part.variable()
        if not part.at_end and not part.skip("= =", "="):
            self.ranges.append(_read_comparison(part, variable, offset))
        elif variable in self.values or variable in (self.unvalued or ()):
            raise Error(f"{self.population.variables[variable].name!r} is given twice.", offset)
        elif part.words[part.position - 1] == "=":
            self.values[variable] = part.argument(part.rest())
        elif self.unvalued is not None:
            self.unvalued.append(variable)

    @property
    def named(self) -> set[int]:
        """The variables that any condition is about."""
        return {*self.values, *(self.unvalued or ()), *(comparison.variable for comparison in self.ranges)}

    @property
    def reads_rows(self) -> bool:
        """Whether any condition differs between entries."""
        operands = [operand for comparison in self.ranges for operand in comparison.operands]
        arguments = [*self.values.values(), *operands, *filter(None, [self.rowid])]
        return self.unvalued != [] or any(argument.items is not None for argument in arguments)

    def tolerate_impossible(self) -> AbstractContextManager[None]:
        """Within the block, a row's own impossible conditions only leave it with no answer. Typed ones are errors."""
        return suppress(Impossible) if self.reads_rows else nullcontext()

    def require_values(self, offset: int | None) -> None:
        """Refuse a variable that is named without a value."""
        if self.unvalued != []:
            raise Error("Each condition here needs a value, as in GIVEN (a = 1, b > 2).", offset)

    def require_disjoint(self, targets: Collection[int], offset: int | None) -> None:
        """Refuse a condition on any of the targets."""
        for variable in self.named & set(targets):
            raise Error(
                f"{self.population.variables[variable].name!r} cannot be both a target and a condition.", offset
            )

    def cells(self, batch: EntryBatch, targets: Collection[int], drawn: Collection[int] = ()) -> dict[int, Floats]:
        """The conditions that have values. The targets are not among those taken from a row.

        A label that was never seen is an error if it was typed, or if it would have to be `drawn`.
        """
        others = [j for j in range(len(self.population.variables)) if j not in targets and j not in self.named]
        cells = {} if self.rowid is None else self._row(batch, self.rowid, others)
        for variable, argument in self.values.items():
            with located(argument.offset):
                described, must_be_known = (
                    self.population.variables[variable],
                    argument.items is None or variable in drawn,
                )
                cells[variable] = encode_given(described, batch.values(argument), must_be_known)
        return cells

    def _row(self, batch: EntryBatch, rowid: SqlArgument, variables: Sequence[int]) -> dict[int, Floats]:
        """The cells of the row that a rowid names. One that the table lacks is a fresh row, which has none."""
        wanted, dataset = batch.values(rowid).infer_objects(), self.population.dataset
        if not (pd.api.types.is_numeric_dtype(wanted) or wanted.isna().all()):
            raise Error("A rowid must be a number.", rowid.offset)
        if not len(dataset.rowids):
            return {}
        numbers = wanted.to_numpy(np.float64, na_value=np.nan)
        places = np.searchsorted(dataset.rowids, np.nan_to_num(numbers).clip(0, 2**62).astype(np.int64))
        places = places.clip(max=len(dataset.rowids) - 1)
        return {j: np.where(dataset.rowids[places] == numbers, dataset.column(j)[places], np.nan) for j in variables}

    def group_entries(self, batch: EntryBatch, cells: Cells, also: Sequence[Comparison] = ()) -> Iterator[EntryGroup]:
        """Split the entries by their ranges, and by those of the comparisons `also`."""
        operands = [operand for comparison in (*self.ranges, *also) for operand in comparison.operands]
        varying = {operand: batch.values(operand) for operand in operands if operand.items is not None}
        groups: list[Any] = [slice(None)]
        if varying:
            codes = pd.DataFrame(dict(enumerate(pd.factorize(values.astype(str))[0] for values in varying.values())))
            groups = list(codes.groupby(list(codes.columns)).indices.values())
        for places in steps(groups):

            def regions(comparison: Comparison, places: Any = places) -> Floats | None:
                values = [varying[o].iloc[places[0]] if o in varying else o.value for o in comparison.operands]
                is_typed = comparison in self.ranges and not varying
                with located(comparison.offset):
                    return region(self.population.variables[comparison.variable], comparison.relation, values, is_typed)

            known = [{c.variable: found} for c in self.ranges if (found := regions(c)) is not None]
            yield EntryGroup(places, select(cells, places), all_of(known), regions)


def _read_reversed_comparison(reader: QueryReader) -> Items:
    """Read `1 < a` as `a > 1`, and `1 < a <= 2` as `a > 1 AND a <= 2`. Anything else is left unread."""
    if is_name(reader.peek()):
        return []
    ahead, positions = Cursor(reader.items), reader.population.positions.keys()
    value, symbols = ahead.until({"<", ">"}), ahead.accept("< =", "> =", "<", ">").split()
    if not value or not is_name(name := ahead.peek()) or not names_in([ahead.take()]) <= positions:
        return []
    symbols[0] = "<" if symbols[0] == ">" else ">"
    turned: list[Item] = [name, *(Token("SYMBOL", symbol, name.start_pos) for symbol in symbols), *value]
    reader.rest()
    return turned if ahead.at_end else [*turned, Token("WORD", "AND", name.start_pos), name, *ahead.rest()]


def _read_comparison(reader: QueryReader, variable: int, offset: int | None) -> Comparison:
    """Read all that is left, which follows the variable's name."""
    operands: Sequence[SqlArgument]
    if symbol := reader.skip(*_RELATIONS):
        relation, operands = _RELATIONS[symbol], [reader.argument(reader.rest())]
    elif relation := reader.accept("[NOT] BETWEEN"):
        low = reader.argument(reader.until({"AND"}))
        reader.expect("AND")
        operands = [low, reader.argument(reader.rest())]
    elif relation := reader.accept("[NOT] IN"):
        operands = _read_members(reader)
    elif relation := reader.accept("IS [NOT] NULL"):
        relation, operands = relation.removeprefix("IS "), []
    else:
        raise reader.expected("=", "<", ">")
    reader.finish()
    return Comparison(variable, relation, tuple(operands), offset)


def _read_members(reader: QueryReader) -> list[SqlArgument]:
    """A list in brackets, a subquery, or a parameter that holds a list."""
    offset, item = reader.offset, reader.peek()
    if isinstance(item, Token) and item.type == "PARAMETER":
        members = [reader.term()]
    elif not isinstance(item, Brackets) or item.open == "{":
        raise reader.expected("(")
    elif is_query(item.items):
        compiler = reader.population.compiler
        listed = as_series(compiler.fetch(["SELECT * FROM", *compiler.expression([reader.take()])])[0])
        return [SqlArgument(offset, value=value) for value in listed.tolist()]
    else:
        reader.take()
        members = [part.argument(part.rest()) for part in reader.parts(item)]
    if len(members) == 1 and isinstance(values := members[0].value, list):
        return [SqlArgument(offset, value=value) for value in values]
    return members


def read_event(reader: QueryReader, items: Items) -> Formula:
    """Read comparisons joined by AND, OR and NOT.

    By inclusion and exclusion, NOT a is 1 - a, and a OR b is a + b - ab.
    """
    for separators in ((",",), ("OR",), ("AND",)):
        if len(parts := split(items, *separators)) > 1:
            formula, *others = (read_event(reader, part) for part in parts)
            for other in others:
                if len(formula) * len(other) > _MOST_TERMS:
                    raise Error(
                        "This event has too many ORs. For several values of one variable, use IN.", reader.start
                    )
                product = [(sign * other_sign, a + b) for sign, a in formula for other_sign, b in other]
                formula = [*formula, *other, *_negate(product)] if separators == ("OR",) else product
            return formula
    part = QueryReader(reader.scope, items, reader.start)
    if part.accept("NOT"):
        return [(1, ()), *_negate(read_event(reader, part.rest()))]
    if part.sees("(") and len(items) == 1:
        return read_event(reader, part.group().items)
    if turned := _read_reversed_comparison(part):
        return read_event(reader, turned)
    offset = part.offset
    comparison = _read_comparison(part, part.variable(), offset)
    variable = reader.population.variables[comparison.variable]
    if comparison.relation == "NOT IN" and variable.labels is not None and not variable.informative_blanks:
        # A region holds only labels that have been seen, and a new one is not in the list either.
        return [(1, ()), (-1, (comparison._replace(relation="IN"),))]
    return [(1, (comparison,))]


def _negate(formula: Formula) -> Formula:
    return [(-sign, comparisons) for sign, comparisons in formula]
