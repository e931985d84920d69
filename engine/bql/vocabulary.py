"""The words of the language, and what may follow what. Completion and the search for misspellings both ask here.

A command is read up to the place in question, and the parser says what it wanted there. A query cannot be read so,
since reading it runs parts of it, and its SQL is DuckDB's to read. So its words are outlined: those of one form or
expression beside its function, and the rest here.
"""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import cache
from typing import NamedTuple

from bayesloom.engine.bql.command_reader import COMMANDS, command_verbs, read_command, starts_command
from bayesloom.engine.bql.compiler import FORMS
from bayesloom.engine.bql.duckdb_words import function_kinds
from bayesloom.engine.bql.items import BRACKETS, nest, words_of
from bayesloom.engine.bql.parser import Cursor, Wanted
from bayesloom.engine.bql.query_reader import EXPRESSIONS
from bayesloom.engine.bql.tokens import Token
from bayesloom.engine.errors import Error
from bayesloom.engine.families import FAMILIES, arguments_of
from bayesloom.engine.variables.categories import CATEGORY_MODELS
from bayesloom.engine.variables.stattypes import STATTYPES

# What can follow a name or a value. `a/b` is a choice, and <x> is a kind of name, a value or a query.
_CLAUSES = """
    FROM <population>/<table>/<generator>
    BY/WITHIN <population>
    MODELED/MODELLED BY <generator>
    USING MODEL/MODELS/ANALYSIS/ANALYSES/SAMPLE
    OF/WITH/GIVEN/FOR <column>
    IN THE CONTEXT OF <column>
    SAMPLE/SAMPLES
    WHERE/HAVING/QUALIFY/ON/AND/OR/BETWEEN/LIKE/WHEN/THEN/ELSE/SET <value>
    GROUP/ORDER/PARTITION BY ALL/<value>
    AS/ASC/DESC/END/LIMIT/OFFSET/OVER/VALUES
    IS NULL/NOT
    IS NOT NULL
    NOT IN/BETWEEN/LIKE/NULL/EXISTS/<value>
    JOIN <table>
    LEFT/RIGHT/INNER/OUTER JOIN <table>
    UNION ALL/<query>
    UNION ALL <query>
"""
# What can only follow words of its own.
_PHRASES = """
    SELECT DISTINCT/<value>
    DISTINCT/EXPLICIT/CASE <value>
    INSERT/MERGE INTO <table>
    DELETE FROM <table>
    UPDATE/TABLE <table>
    ADD/DROP/ALTER COLUMN/<column>
"""
_VALUE_WORDS = {"CASE", "CAST", "DISTINCT", "EXISTS", "FALSE", "NOT", "NULL", "TRUE"}
_QUERY_WORDS = {"SELECT", "WITH"}
# By what a reader calls a name, the kind of names to offer for it.
_OFFERED_AS = {"variable": "column"}


class Continuations(NamedTuple):
    """What may come next."""

    keywords: frozenset[str]
    # Kinds of name, such as "table" or "stattype", the likeliest first.
    kinds: Sequence[str] = ()


def _clauses() -> list[str]:
    return [*_CLAUSES.splitlines(), *FORMS.clauses, *EXPRESSIONS.clauses]


@cache
def _outlines() -> list[list[list[str]]]:
    """For each outline, the choices at each of its places."""
    lines = [*_clauses(), *_PHRASES.splitlines(), *FORMS.outlines, *EXPRESSIONS.outlines]
    return [[place.split("/") for place in line.split()] for line in lines if line.strip()]


def _first_words(phrases: Iterable[str]) -> set[str]:
    return {word for phrase in phrases for place in phrase.split()[:1] for word in place.split("/")}


@cache
def keywords() -> list[str]:
    """The words of queries, and those that open commands; in capitals, sorted."""
    outlined = {word for outline in _outlines() for place in outline for word in place if word.isalpha()}
    return sorted({*" ".join(COMMANDS).split(), *outlined, *_VALUE_WORDS, *_QUERY_WORDS})


def built_in_names(kind: str, before: Sequence[Token]) -> list[str]:
    """The names of a kind that no database defines, such as stattypes, after the first tokens of a statement."""
    if kind == "file option":
        # The readers are imported late, so that loading the extension stays quick.
        from bayesloom.engine.store.files.options import FileOptions

        return [option.name.upper() for option in fields(FileOptions)]
    if kind == "argument":
        return arguments_of(before[words_of(before).index("USING") + 1].lower())
    known: dict[str, Iterable[str]] = {"stattype": STATTYPES, "family": FAMILIES, "distribution": CATEGORY_MODELS}
    return list(known.get(kind, ()))


def query_openings() -> set[str]:
    """The first words of queries."""
    return _first_words(FORMS) | _QUERY_WORDS


def what_may_follow(before: Sequence[Token]) -> Continuations:
    """What may follow the first tokens of a statement."""
    if not before:
        return Continuations(frozenset(command_verbs() | query_openings()))
    return _in_command(before) if starts_command(before) else _in_query(before)


def _in_command(before: Sequence[Token]) -> Continuations:
    """Read the command with one more token, which nothing fits but a run of SQL, and see what was wanted there."""
    probe = Token("SYMBOL", "?", offset := before[-1].end_pos or 0, offset + 1)
    try:
        cursor = Cursor(nest([*before, probe, *_closing_brackets(before, offset + 1)]))
    except Error:
        return Continuations(frozenset())
    try:
        read_command(cursor)
        is_in_sql = True
    except Error as error:
        is_in_sql = (error.offset or 0) > offset
    wanted = cursor.wanted if cursor.wanted.found is probe else Wanted()
    words = {choice.split()[0] for choice in wanted.choices if choice.isupper()}
    kinds = [_OFFERED_AS.get(kind, kind) for kind in wanted.name_kinds]
    in_sql = _in_query(before) if is_in_sql else Continuations(frozenset())
    return Continuations(in_sql.keywords | words, list(dict.fromkeys([*kinds, *in_sql.kinds])))


def _closing_brackets(tokens: Sequence[Token], offset: int) -> list[Token]:
    """Those that are still needed, innermost first."""
    needed: list[str] = []
    for word in words_of(tokens):
        if word in BRACKETS:
            needed.append(BRACKETS[word])
        elif needed and word == needed[-1]:
            needed.pop()
    return [Token("SYMBOL", bracket, offset, offset + 1) for bracket in reversed(needed)]


def _in_query(before: Sequence[Token]) -> Continuations:
    words = [word or "_" for word in words_of(before)]
    if words[-1] == ".":
        return Continuations(frozenset(), ["column"])
    if words[-1] == "AS":
        choices = ["<query>"] if words[0] == "CREATE" and query_openings().isdisjoint(words) else []
    elif words[-2:] == ["OVER", "("]:
        choices = ["PARTITION", "ORDER"]
    elif words[-1] == "(":
        is_call = len(words) > 1 and words[-2] in function_kinds() and words[-2] not in keywords()
        choices = ["<value>"] if is_call else ["<value>", "<query>"]
    elif words[-1] in ",+-/<>=|[":
        choices = ["<value>"]
    else:
        choices = _match_outlines(words)
    found = {choice for choice in choices if choice.isalpha()}
    found |= _first_words(EXPRESSIONS) | _VALUE_WORDS if "<value>" in choices else set()
    found |= query_openings() if "<query>" in choices else set()
    slots = [choice.strip("<>") for choice in choices if choice not in found and choice != "<query>"]
    return Continuations(frozenset(found), list(dict.fromkeys("column" if slot == "value" else slot for slot in slots)))


def _match_outlines(words: Sequence[str]) -> list[str]:
    """What the outlines that match most of the last words go on with. After a whole one, or a name, any clause can."""
    clauses, choices = sorted(_first_words(_clauses())), list[str]()
    for length in range(min(len(words), max(map(len, _outlines()))), 0, -1):
        matching = [
            outline
            for outline in _outlines()
            if len(outline) >= length and all(map(list.__contains__, outline, words[-length:]))
        ]
        following = [choice for outline in matching for place in outline[length : length + 1] for choice in place]
        is_whole = any(len(outline) == length for outline in matching) and " ".join(words[-length:]) not in FORMS
        choices += [*following, *clauses * is_whole]
        if following:
            return choices
    return [*choices, *clauses, *(["<value>"] if words[-1] == "*" else [])]
