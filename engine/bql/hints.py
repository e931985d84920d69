"""Better messages for common slips, which a parser notices only some way after them, or takes for something else."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import duckdb

from bayesloom.engine.bql.command_reader import command_verbs, parse_command
from bayesloom.engine.bql.duckdb_words import function_kinds, sql_keywords
from bayesloom.engine.bql.execution import Execution
from bayesloom.engine.bql.items import words_of
from bayesloom.engine.bql.misspellings import find_misspelling, is_unknown, nearest
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.query_reader import EXPRESSIONS
from bayesloom.engine.bql.sql_text import is_unbound
from bayesloom.engine.bql.tokens import Token, place_of, unquote
from bayesloom.engine.bql.vocabulary import query_openings, what_may_follow
from bayesloom.engine.errors import Error, either
from bayesloom.engine.store.quoting import literal, quote

# No expression's opening has more words.
_REACH = 3
# A name after one of these is compared with something, or is a result.
_BEFORE_VALUE = {"=", "<", ">", "LIKE", "ILIKE", "THEN", "ELSE"}
# Statements that hold a query or another verb with no word to lead into it.
_OUTER_VERBS = {"INSERT", "WITH", "FROM", "EXPLAIN", "DESCRIBE", "SUMMARIZE", "MERGE", "PREPARE"}


def with_hint(error: Error, execution: Execution, tokens: Sequence[Token]) -> Error:
    """The error that names the slip in a statement's tokens, if one is recognised; otherwise this one."""
    if error.offset is None or error.source is not None:
        return error
    failure = _FailedStatement(error, execution, tokens)
    return (
        failure.missing_semicolon()
        or failure.expression_in_select()
        or failure.unquoted_name()
        or failure.misspelt_keyword()
        or failure.double_quoted_text()
        or failure.misspelt_sql()
        or error
    )


class _FailedStatement:
    """A statement that failed. Each method looks for one kind of slip."""

    def __init__(self, error: Error, execution: Execution, tokens: Sequence[Token]) -> None:
        self._error, self._execution, self._tokens = error, execution, tokens
        self._words = words_of(tokens)
        # The place of the token that the error points at.
        self._error_place = min(place_of(error.offset or 0, tokens), len(tokens) - 1)
        self._is_sql_syntax = isinstance(error.__cause__, duckdb.ParserException)

    @cached_property
    def _columns(self) -> set[str]:
        """The columns of each table or DataFrame that the statement names, or whose population it may name."""
        execution, workspace = self._execution, self._execution.workspace
        mentioned = {unquote(token) for token in self._tokens if token.type in ("WORD", "QUOTED")}
        tables = {*mentioned, *(population.table for population in workspace.catalog.populations())}
        stored = [
            name for table in map(workspace.tables.find, tables) if table for name in workspace.tables.columns(table)
        ]
        return {*stored, *(name for frame in execution.frames_read for name in frame.table.column_names)}

    @cached_property
    def _names(self) -> set[str]:
        """Every name that means something here, in capitals."""
        workspace, words = self._execution.workspace, self._words
        objects = [known.name for known in workspace.catalog.populations()]
        objects += [known.name for known in workspace.catalog.generators()]
        pairs = list(zip(words, [*words[1:], ""], strict=True))
        # The first AS of a CREATE leads to its query.
        defined = [after for word, after in pairs if word == "AS"][words[0] == "CREATE" :]
        qualifiers = [word for word, after in pairs if after == "."]
        functions = [word for word, after in pairs if after == "(" and word in function_kinds()]
        names = [*self._columns, *workspace.tables.names(), *objects, *defined, *qualifiers, *functions]
        return {name.upper() for name in names}

    def missing_semicolon(self) -> Error | None:
        """Two statements that run together."""
        for place in self._outermost():
            token, before = self._tokens[place], self._tokens[place - 1]
            starts_line = "\n" in self._execution.source[before.end_pos : token.start_pos]
            if (starts_line or self._error_place - place <= 1) and self._starts_statement(place):
                return Error(f"Put a semicolon here: {token} starts a new statement.", before.end_pos)
        return None

    def _outermost(self) -> Iterator[int]:
        """The places outside brackets, from the second up to the error's."""
        depth = 0
        for place, word in enumerate(self._words[: self._error_place + 1]):
            if place and not depth:
                yield place
            depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))

    def _starts_statement(self, place: int) -> bool:
        """Whether the word opens statements, and cannot go on with this one."""
        word, earlier = self._words[place], self._words[:place]
        if word not in (command_verbs() | query_openings()) - {"END", "WITH"} or word in self._names:
            return False
        is_held = earlier[0] in _OUTER_VERBS and {*query_openings(), "VALUES"}.isdisjoint(earlier[1:])
        if is_held or (earlier[0] in ("MERGE", "WITH") and earlier[-1] in (")", "THEN")) or earlier[-1] == "DO":
            return False
        try:
            parse_command(self._tokens[:place])
        except Error:
            # What comes before is no whole command, so a semicolon would mend nothing.
            return False
        here = what_may_follow(self._tokens[:place])
        is_change = earlier[:2] == ["ALTER", "TABLE"] and word in ("ALTER", "DROP") and len(earlier) < 8
        return not is_change and word not in here.keywords and (not here.kinds or place == self._error_place)

    def expression_in_select(self) -> Error | None:
        """A model expression in a plain SELECT."""
        for start in range(max(self._error_place - _REACH, 0), self._error_place) if self._is_sql_syntax else ():
            phrase = (cursor := Cursor(self._tokens[start : start + _REACH])).sees(*EXPRESSIONS)
            is_selected = [word for word in self._words[:start] if word in query_openings()][-1:] == ["SELECT"]
            if phrase and is_selected and start + len(phrase.split()) >= self._error_place:
                return Error(f"{phrase} is a model expression: use ESTIMATE or INFER, not SELECT.", cursor.offset)
        return None

    def unquoted_name(self) -> Error | None:
        """A column such as `Year.Built`, `body mass` or `group`, typed without quotes where the error is."""
        source, offset = self._execution.source, self._error.offset or 0
        starts = {token.start_pos for token in self._tokens}
        columns = self._columns | ({"column"} if "GUESS" in self._words else set())
        awkward = [name for name in columns if not re.fullmatch(r"\w+", name)]
        if self._is_sql_syntax and sql_keywords().get(word := self._words[self._error_place]):
            awkward += [name for name in columns if name.upper() == word]
        for name in sorted(awkward, key=len, reverse=True):
            for start in range(max(offset - len(name) + 1, 0), offset + 1):
                if start in starts and source[start : start + len(name)].lower() == name.lower():
                    advice = f"Write the column's name in double quotes: {quote(name)}."
                    return Error(f"{self._error.message.removesuffix('.')}. {advice}", start)
        return None

    def misspelt_keyword(self) -> Error | None:
        """A word that is a slip away from a keyword which could stand in its place."""
        found = find_misspelling(self._tokens, self._error_place, self._names)
        return found and _not_a_keyword(*found)

    def misspelt_sql(self) -> Error | None:
        """A word near one of DuckDB's keywords. Nothing says where those can stand, so DuckDB's message is kept."""
        for place in (self._error_place, self._error_place - 1) if self._is_sql_syntax and self._error_place else ():
            word = self._words[place]
            if (
                len(word) > 3
                and is_unknown(self._tokens, place, self._names)
                and (meant := nearest(word, sql_keywords()))
            ):
                guess = f"Is {self._tokens[place]} meant to be {either(meant)}?"
                return Error(f"{self._error.message.removesuffix('.')}. {guess}", self._tokens[place].start_pos)
        return None

    def double_quoted_text(self) -> Error | None:
        """Text in double quotes, which SQL takes for a name."""
        token = self._tokens[self._error_place]
        if token.type != "QUOTED" or not is_unbound(self._error) or unquote(token).upper() in self._names:
            return None
        if self._words[self._error_place - 1] not in _BEFORE_VALUE and "Did you mean" in self._error.message:
            return None
        advice = f"Double quotes are for names. Text goes in single quotes: {literal(unquote(token))}."
        return Error(f"{self._error.message} {advice}", token.start_pos)


def _not_a_keyword(token: Token, meant: list[str]) -> Error:
    return Error(f"{token} is not a keyword. Did you mean {either(meant)}?", token.start_pos)
