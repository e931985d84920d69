"""The words of the language, and what may follow what. Completion and the hints on spelling both ask here.

Commands are known from their grammar, and the openings of forms and expressions from their registries. The rest of a
query is read by descent, which cannot be asked what it would take next, so its clauses are outlined below.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import cache
from typing import NamedTuple

import duckdb
from lark import Token

from bayesloom.engine.bql import parser
from bayesloom.engine.bql.reader import EXPRESSIONS
from bayesloom.engine.bql.sql import FORMS
from bayesloom.engine.bql.syntax import spellings
from bayesloom.engine.families import FAMILIES, arguments_of
from bayesloom.engine.variables.categories import CATEGORY_MODELS
from bayesloom.engine.variables.stattypes import STATTYPES

# What can follow a name or a value. `a/b` is a choice, and <x> is a kind of name, a value or a query.
_CLAUSES = """
    FROM <population>/<table>/<generator>
    FROM PAIRWISE <population>
    FROM PAIRWISE VARIABLES/COLUMNS/VALUES OF <population>
    FROM VARIABLES/COLUMNS/MODELS/ANALYSES OF <population>
    IMPUTATIONS OF <population>
    BY/WITHIN <population>
    MODELED/MODELLED BY <generator>
    USING MODEL/MODELS/ANALYSIS/ANALYSES/SAMPLE
    OF/WITH/GIVEN/FOR <column>
    OF VALUE <value>
    WITH CONFIDENCE
    IN THE CONTEXT OF <column>
    TO/AND EXISTING ROWS
    TO/AND HYPOTHETICAL ROWS WITH VALUES
    RARE BELOW
    ABOUT/SEGMENT/SEGMENTS
    ACCURACY/CONFIDENCE/INTERVAL/SAMPLE/SAMPLES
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
    RENAME TO/COLUMN/<column>
"""
# What can only follow words of its own.
_PHRASES = """
    SELECT/ESTIMATE/INFER/SIMULATE DISTINCT/<value>
    INFER EXPLICIT <value>
    DISTINCT/CASE/PREDICT/REGRESS <value>
    EXPLAIN PREDICTION OF <column>
    LIST DRIVERS/EFFECTS OF <column>
    COMPARE GENERATORS <generator>
    LIST OVERRIDES OF <generator>
    GUESS SCHEMA FOR <table>
    INSERT/MERGE INTO <table>
    DELETE FROM <table>
    UPDATE/TRUNCATE/COPY/TABLE <table>
    TABLE IF NOT EXISTS
    TABLE IF EXISTS <table>
"""
_VALUE_WORDS = {"CASE", "CAST", "DISTINCT", "EXISTS", "FALSE", "NOT", "NULL", "TRUE"}
_QUERY_WORDS = {"SELECT", "WITH"}
# The grammar says where a command takes a name, and these say of what. Any other is a column's.
_NAMED_IN_COMMANDS = {
    "table": r"^CREATE (OR REPLACE )?POPULATION [^({]*FOR$",
    "population": r"^CREATE [^(]*FOR$|^(ALTER|DROP) POPULATION( IF EXISTS)?$",
    "generator": r"^(ANALYZE|CONVERT|(ALTER|DROP) (GENERATOR|METAMODEL)( IF EXISTS)?|(INITIALIZE|DROP) .* (FOR|FROM))$",
    "family": r"^(CREATE|CONVERT) [^(]*(USING|BASELINE)$",
    "predictor": r"OVERRIDE [^;]* USING$",
    "distribution": r"CATEGORY MODEL FOR \S+ (TO|USING)$",
    "stattype": r"(STATTYPES? [^;]* TO|POPULATION .* AS|ADD VARIABLE \S+)$"
    r"|POPULATION .*[({;,] (?!IGNORE|GUESS|MODEL)\w+$",
    "": r"^CREATE [^({]*$|\bTO$",
}
# Where the key of a `key = value` stands.
_KEYS = {
    "file option": r"^CREATE [^(]*TABLE [^(]* FROM _ (WITH )?\(([^()]* ,)?$",
    "argument": r"^CREATE [^(]* USING \S+ \(([^()]* ,)?$",
}


class Expected(NamedTuple):
    """What may come next."""

    keywords: frozenset[str]
    # Kinds of name, such as "table" or "stattype", the likeliest first.
    kinds: Sequence[str] = ()


@cache
def _outlines() -> list[list[list[str]]]:
    """Each is the choices at each of its places."""
    reports = [f"{phrase} OF/FOR/FROM <population>" for phrase in FORMS if " " in phrase]
    lines = [*_CLAUSES.splitlines(), *_PHRASES.splitlines(), *FORMS, *EXPRESSIONS, *reports]
    return [[place.split("/") for place in line.split()] for line in lines if line.strip()]


def _first_words(phrases: Iterable[str]) -> set[str]:
    return {word for phrase in phrases for place in phrase.split()[:1] for word in place.split("/")}


@cache
def keywords() -> list[str]:
    """In capitals, sorted."""
    outlined = {word for outline in _outlines() for place in outline for word in place if word.isalpha()}
    return sorted({*parser.keywords(), *outlined, *_VALUE_WORDS, *_QUERY_WORDS})


@cache
def sql_keywords() -> dict[str, bool]:
    """DuckDB's, in capitals, and whether each needs quotes to be a name."""
    with duckdb.connect() as scratch:
        query = "SELECT upper(keyword_name), bool_or(keyword_category IN ('reserved', 'type_function'))"
        return dict(scratch.sql(f"{query} FROM duckdb_keywords() GROUP BY 1").fetchall())


@cache
def function_kinds() -> dict[str, str]:
    """The kind of each of DuckDB's functions, such as "scalar" or "aggregate", by its name in capitals."""
    with duckdb.connect() as scratch:
        listed = scratch.sql("SELECT upper(function_name), min(function_type) FROM duckdb_functions() GROUP BY 1")
        syntax = "AND CASE CAST COALESCE ELSE IF IFNULL IN NOT NULLIF OR THEN TRY_CAST WHEN"
        return dict(listed.fetchall()) | dict.fromkeys(syntax.split(), "scalar") | {"UNNEST": "table"}


def built_in_names(kind: str, before: Sequence[Token]) -> list[str]:
    """The names of a kind that no database defines, such as stattypes, after the first tokens of a statement."""
    if kind == "file option":
        # The readers are imported late, so that loading the extension stays quick.
        from bayesloom.engine.store.files.options import FileOptions

        return [option.name.upper() for option in fields(FileOptions)]
    if kind == "argument":
        return arguments_of(before[spellings(before).index("USING") + 1].lower())
    known: dict[str, Iterable[str]] = {"stattype": STATTYPES, "family": FAMILIES, "distribution": CATEGORY_MODELS}
    return list(known[kind])


def query_openings() -> set[str]:
    """The first words of queries."""
    return _first_words(FORMS) | _QUERY_WORDS


def expected(before: Sequence[Token]) -> Expected:
    """What may follow the first tokens of a statement."""
    if not before:
        return Expected(frozenset(parser.verbs() | query_openings()))
    words = [word or "_" for word in spellings(before)]
    text, accepted = " ".join(words), parser.accepted_after(before)
    if keys := [kind for kind, pattern in _KEYS.items() if re.search(pattern, text)]:
        return Expected(frozenset(accepted.keywords if accepted else ()), keys)
    if accepted is None:
        return _in_query(words)
    kind = next((kind for kind, pattern in _NAMED_IN_COMMANDS.items() if re.search(pattern, text)), "column")
    return Expected(frozenset(accepted.keywords), [kind] if kind and accepted.takes_name else [])


def _in_query(words: list[str]) -> Expected:
    if words[-1] == ".":
        return Expected(frozenset(), ["column"])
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
        choices = _continuations(words)
    found = {choice for choice in choices if choice.isalpha()}
    found |= _first_words(EXPRESSIONS) | _VALUE_WORDS if "<value>" in choices else set()
    found |= query_openings() if "<query>" in choices else set()
    slots = [choice.strip("<>") for choice in choices if choice not in found and choice != "<query>"]
    return Expected(frozenset(found), list(dict.fromkeys("column" if slot == "value" else slot for slot in slots)))


def _continuations(words: Sequence[str]) -> list[str]:
    """By the outlines that match the most of the last words. After a whole one, or a name, any clause can start."""
    clauses, choices = sorted(_first_words(_CLAUSES.splitlines())), list[str]()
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
