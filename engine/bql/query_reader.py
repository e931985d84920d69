"""Finding model expressions among SQL, and reading the parts that they have in common."""

from collections.abc import Callable, Sequence
from decimal import Decimal

from bayesloom.engine.bql.compiler import is_query
from bayesloom.engine.bql.items import Brackets, Item, Items, is_name, names_in, offset_of, split, word_of
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.registry import Registry
from bayesloom.engine.bql.scope import Evaluate, QueryScope, SqlArgument, has_answers
from bayesloom.engine.bql.sources.base import QueryContext
from bayesloom.engine.bql.sql_text import is_unbound
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error
from bayesloom.engine.frames import as_series
from bayesloom.engine.store.quoting import literal as sql_literal
from bayesloom.engine.store.tables import ROWID

# By opening words, the function that reads the rest of an expression and says how to evaluate it.
EXPRESSIONS = Registry[Callable[["QueryReader"], Evaluate]]()
expression = EXPRESSIONS.register

_CONTINUATIONS = ("OF", "TO", "WITH", "IN THE", "GIVEN", "USING")
_LITERALS = {"NULL": None, "TRUE": True, "FALSE": False}
_MOST_SAMPLES = 10**9


def has_expression(tokens: Sequence[Token]) -> bool:
    """Whether a model expression's opening is anywhere among some tokens."""
    cursor = Cursor(tokens)
    while not cursor.at_end and not cursor.sees(*EXPRESSIONS):
        cursor.take()
    return not cursor.at_end


def extract_expressions(scope: QueryScope, items: Items) -> list[Item]:
    """Replace each model expression by the column of its answers. Subqueries have scopes of their own."""
    reader, extracted = QueryReader(scope, items), list[Item]()
    while not reader.at_end:
        start = reader.position
        if (phrase := reader.sees(*EXPRESSIONS)) and not reader.is_at_name(phrase):
            reader.begin(phrase)
            evaluate = EXPRESSIONS[phrase](reader)
            extracted.append(scope.ask(items[start : reader.position], evaluate))
        elif isinstance(item := reader.take(), Brackets) and not is_query(item.items):
            extracted.append(item.with_items(extract_expressions(scope, item.items)))
        else:
            extracted.append(item)
    return extracted


class QueryReader(Cursor):
    """A cursor that knows the query's population, and what the query ranges over."""

    def __init__(self, scope: QueryScope, items: Items, end: int | None = None) -> None:
        super().__init__(items, end)
        self.scope, self.population, self.context = scope, scope.population, scope.source.context
        self.start = self.offset

    def is_at_name(self, phrase: str) -> bool:
        """Whether a word that could open an expression is here the name of a column or of a function."""
        if word_of(self.peek(-1)) in (".", "AS"):
            return True
        ahead = Cursor(self.items[self.position + 1 :][:2])
        if " " in phrase or ahead.sees(*_CONTINUATIONS):
            return False
        if is_name(name := ahead.peek()) and names_in([name]) <= self.population.positions.keys():
            return False
        return bool(ahead.sees("(", ".", ":")) or self.scope.has_column(phrase) or phrase.lower() in self.scope.aliases

    def parts(self, group: Brackets, *separators: str) -> list["QueryReader"]:
        """A reader for each of the things listed in brackets."""
        return [QueryReader(self.scope, part, group.close.start_pos) for part in split(group.items, *separators or ",")]

    def wrong_form_error(self, form: str) -> Error:
        """The error for an expression that needs another `form` in this kind of query."""
        return Error(f"In a query {self.context.value}, write {self.opening} {form}.", self.start)

    def require_context(self, *contexts: QueryContext) -> None:
        """Refuse the expression unless the query ranges over one of these."""
        if self.context not in contexts:
            allowed = " or ".join(context.value for context in contexts)
            raise Error(f"{self.opening} belongs in a query {allowed}.", self.start)

    def variable(self) -> int:
        """Read a variable's name, and return its position in the population."""
        if word_of(self.peek(1)) == "." and names_in([self.name()]) != {self.scope.source.alias.lower()}:
            self.position -= 1
            raise self.expected("a variable")
        self.skip(".")
        return self.population.position(self.name("variable"))

    def variables(self) -> list[int] | None:
        """Read one variable, or several in brackets, and return their positions; None for `*`."""
        if not self.sees("("):
            return None if self.accept("*") else [self.variable()]
        group, listed = self.group(), list[int]()
        if [word_of(item) for item in group.items] == ["*"]:
            return None
        expanded = self.population.compiler.expand_columns(group.items, is_qualified=False)
        for part in self.parts(group.with_items(expanded)):
            listed.append(part.variable())
            part.finish(",", ")")
        return list(dict.fromkeys(listed))

    def term(self) -> SqlArgument:
        """Read a value with no operator in it: a literal, a name, a call, or anything in brackets."""
        start = self.position
        self.skip("-", "+")
        if (
            self.at_end
            or (isinstance(first := self.peek(), Token) and first.type == "SYMBOL")
            or self.sees("GIVEN", "AS")
        ):
            raise self.expected("a value")
        if is_name(self.take()) and (self.sees("(") or getattr(self.peek(), "type", "") == "STRING"):
            self.take()
        while self.skip(".", "::"):
            self.name()
            self.skip("(")
        return self.argument(self.items[start : self.position])

    def argument(self, items: Items) -> SqlArgument:
        """Compile any SQL expression. One that reads nothing of the current entry is evaluated now."""
        if not items:
            raise self.expected("a value")
        compiler, offset = self.population.compiler, offset_of(*items)
        match items:
            case [Token(type="NUMBER" | "STRING" | "PARAMETER") as literal]:
                return SqlArgument(offset, value=compiler.execution.value(literal))
            case [word] if word_of(word) in _LITERALS:
                return SqlArgument(offset, value=_LITERALS[word_of(word)])
        compiled = compiler.expression(extract_expressions(self.scope, items))
        if has_answers(compiled) or names_in(items) & {column.lower() for column in self.scope.source.columns}:
            return SqlArgument(offset, compiled)
        try:
            values = as_series(compiler.fetch(["SELECT (", *compiled, ")"])[0]).tolist()
        except Error as error:
            if compiler.is_nested and is_unbound(error) and self.scope.source.columns == [ROWID]:
                self.scope.outer.append(SqlArgument(offset, compiled))
                return self.scope.outer[-1]
            if len(items) == 1 and is_name(items[0]):
                advice = f"Text goes in single quotes: {sql_literal(unquote(items[0]))}."
                if any(known.name.lower() == unquote(items[0]).lower() for known in self.population.variables):
                    advice = "To compare two variables, SIMULATE both, and count the rows in SQL."
                raise Error(f"Expected a value, but {items[0]} is a name. {advice}", offset) from None
            raise
        if len(values) != 1:
            raise Error("Expected a single value here.", offset)
        return SqlArgument(offset, value=values[0])

    def number(self, what: str, argument: SqlArgument | None = None) -> float:
        """Read a term that is a constant number, or check an `argument` that was read. `what` begins the error."""
        argument = argument or self.term()
        if not isinstance(value := argument.value, int | float | Decimal) or isinstance(value, bool):
            raise Error(f"{what} must be a number.", argument.offset)
        return float(value)

    def count(self, what: str, least: int, most: int, argument: SqlArgument | None = None) -> int:
        """As `number`, for a whole one within limits."""
        argument = argument or self.term()
        if not least <= (number := self.number(what, argument)) <= most or number % 1:
            raise Error(f"{what} must be a whole number from {least} to {most:,}.", argument.offset)
        return int(number)

    def samples(self, default: int) -> int:
        """Read `[USING n SAMPLES]`."""
        if not self.accept("USING"):
            return default
        n_samples = self.count("The number of samples", 1, _MOST_SAMPLES)
        self.expect("SAMPLES/SAMPLE")
        return n_samples
