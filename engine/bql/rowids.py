"""Making `rowid`, `oid` and `_rowid_` mean our own row numbers, while `*` goes on leaving them out."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from lark import Token

from bayesloom.engine.bql.syntax import Group, Item, Items, is_name, spelling, spellings
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.store.database import literal, quote
from bayesloom.engine.store.tables import ROWID

SPELLINGS = ("rowid", "oid", "_rowid_")

# The columns that `*` must leave out, by their table's alias in small letters.
Hidden = Mapping[str, Sequence[str]]


def free_spellings(columns: Iterable[str]) -> list[str]:
    """A column of the user's own wins over a spelling of rowid."""
    taken = {column.lower() for column in columns}
    return [name for name in SPELLINGS if name not in taken]


def with_rowids(relation: Items, names: Sequence[str]) -> list[Item]:
    """A relation that has our column, as a subquery that has it under just these names."""
    return [f"(SELECT * EXCLUDE ({ROWID}){''.join(f', {ROWID} AS {name}' for name in names)} FROM", *relation, ")"]


def mentions(items: Items, is_inner: bool = False) -> Iterator[tuple[str | None, str]]:
    """Each spelling of rowid that may refer to a table of this SELECT, after its qualifier if it has one."""
    for position, item in enumerate(items):
        if isinstance(item, Group):
            yield from mentions(item.items, is_inner or _has_own_tables(item))
        elif is_name(item) and (name := unquote(item).lower()) in SPELLINGS:
            qualifier = qualifier_of(items, position)
            if qualifier or not is_inner:
                yield qualifier, name


def qualifier_of(items: Items, position: int) -> str | None:
    if position >= 2 and spelling(items[position - 1]) == "." and is_name(name := items[position - 2]):
        return unquote(name).lower()
    return None


def _has_own_tables(group: Group) -> bool:
    words = spellings(group.items)
    return bool(words) and words[0] in ("SELECT", "WITH", "FROM", "ESTIMATE", "INFER", "SIMULATE") and "FROM" in words


def respell_rowids(items: Items, table: str, columns: Collection[str], is_inner: bool = False) -> list[Item]:
    """For UPDATE and DELETE, whose table cannot be a subquery: turn each spelling into the stored one."""
    respelt, names = list(items), free_spellings(columns)
    for position, item in enumerate(items):
        if isinstance(item, Group):
            respelt[position] = item.holding(
                respell_rowids(item.items, table, columns, is_inner or _has_own_tables(item))
            )
        elif is_name(item) and unquote(item).lower() in names:
            qualifier = qualifier_of(items, position)
            if qualifier == table.lower() or not (qualifier or is_inner):
                respelt[position] = Token("WORD", ROWID, item.start_pos)
    return respelt


def is_star(words: Sequence[str], position: int) -> bool:
    """Whether a `*` in a list of columns stands for columns, and is no product."""
    if words[position] != "*" or words[position + 1 : position + 3] == ["COLUMNS", "("]:
        return False
    if not position or words[position - 1] in ("SELECT", "DISTINCT", "ALL", ",", "."):
        return True
    return words[max(position - 3, 0) : position] == ["DISTINCT", "ON", "("]


def _is_pattern(items: Items) -> bool:
    """A regular expression without groups, which an alias could refer to."""
    return len(items) == 1 and isinstance(token := items[0], Token) and token.type == "STRING" and "(" not in token


def hide_from_stars(items: Items, hidden: Hidden, is_list: bool = True) -> list[Item]:
    """Give each star of one SELECT an EXCLUDE. Outside a list of columns, a bare star is that of `count(*)`."""
    if not hidden:
        return list(items)
    words, result, position = spellings(items), list[Item](), 0
    while position < len(items):
        item = items[position]
        if isinstance(item, Group) and words[position - 1] == "COLUMNS" and _is_pattern(item.items):
            names = ", ".join(literal(name) for names in hidden.values() for name in names)
            item = item.holding(["lambda c: regexp_matches(c,", *item.items, f") AND c NOT IN ({names})"])
        elif isinstance(item, Group) and not _has_own_tables(item):
            item = item.holding(hide_from_stars(item.items, hidden, words[position - 1] == "COLUMNS"))
        result.append(item)
        qualifier = qualifier_of(items, position)
        if (is_list or qualifier) and is_star(words, position):
            excluded = ", ".join(
                f"{quote(alias)}.{quote(name)}"
                for alias, names in hidden.items()
                for name in names
                if qualifier in (None, alias)
            )
            if (
                excluded
                and words[position + 1 : position + 2] in (["EXCLUDE"], ["EXCEPT"])
                and position + 2 < len(items)
            ):
                own = items[position + 2]
                result += [f"EXCLUDE ({excluded},", *(own.items if isinstance(own, Group) else [own]), ")"]
                position += 2
            elif excluded:
                result.append(f"EXCLUDE ({excluded})")
        position += 1
    return result
