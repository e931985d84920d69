"""Making `rowid`, `oid` and `_rowid_` mean our own row numbers, while `*` goes on leaving them out."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from bayesloom.engine.bql.items import Brackets, Item, Items, is_name, tokens_of, word_of, words_of
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.store.quoting import literal, quote
from bayesloom.engine.store.tables import ROWID

ROWID_NAMES = ("rowid", "oid", "_rowid_")

# The columns that `*` must leave out, by their table's alias in small letters.
Hidden = Mapping[str, Sequence[str]]


def free_rowid_names(columns: Iterable[str]) -> list[str]:
    """The names for rowid that no column of the user's own has taken."""
    taken = {column.lower() for column in columns}
    return [name for name in ROWID_NAMES if name not in taken]


def with_rowids(relation: Items, names: Sequence[str], more: str = "") -> list[Item]:
    """A relation that has our column, as a subquery that has it under just these names, and `more` columns."""
    spelt = "".join(f", {ROWID} AS {name}" for name in names)
    return [f"(SELECT * EXCLUDE ({ROWID}){spelt}{more} FROM", *relation, ")"]


def whole_row(alias: str, columns: Iterable[str]) -> str:
    """One more column, to stand for a table's name where that is used as a value. It leaves our columns out."""
    return f", struct_pack({', '.join(map(quote, columns))}) AS {quote(alias)}"


def bare_uses(items: Items, name: str) -> Iterator[Token]:
    """Where a name, given in small letters, stands alone as a value, at any depth."""
    tokens = tokens_of(items)
    words = ["", *words_of(tokens), ""]
    for before, token, after in zip(words, tokens, words[2:], strict=False):
        is_alone = before not in (".", "AS", "FROM", "JOIN") and after not in (".", "(")
        if is_alone and is_name(token) and unquote(token).lower() == name:
            yield token


def mentioned_rowids(items: Items, is_inner: bool = False) -> Iterator[tuple[str | None, str]]:
    """Each spelling of rowid that may refer to a table of this SELECT, after its qualifier if it has one."""
    for position, item in enumerate(items):
        if isinstance(item, Brackets):
            yield from mentioned_rowids(item.items, is_inner or _has_own_tables(item))
        elif is_name(item) and (name := unquote(item).lower()) in ROWID_NAMES:
            qualifier = qualifier_of(items, position)
            if qualifier or not is_inner:
                yield qualifier, name


def qualifier_of(items: Items, position: int) -> str | None:
    """The `t` of `t.name`, in small letters, for the name at a position."""
    if position >= 2 and word_of(items[position - 1]) == "." and is_name(name := items[position - 2]):
        return unquote(name).lower()
    return None


def _has_own_tables(group: Brackets) -> bool:
    words = words_of(group.items)
    return bool(words) and words[0] in ("SELECT", "WITH", "FROM", "ESTIMATE", "INFER", "SIMULATE") and "FROM" in words


def use_stored_rowid(items: Items, table: str, columns: Collection[str], is_inner: bool = False) -> list[Item]:
    """Turn each name for rowid into the stored one, for UPDATE and DELETE, whose table cannot be a subquery."""
    respelt, names = list(items), free_rowid_names(columns)
    for position, item in enumerate(items):
        if isinstance(item, Brackets):
            respelt[position] = item.with_items(
                use_stored_rowid(item.items, table, columns, is_inner or _has_own_tables(item))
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


def _hide_from_columns_call(chooser: Items, hidden: Hidden) -> Items:
    """What COLUMNS holds, made to pass over the hidden columns."""
    names = [name for names in hidden.values() for name in names]
    are_not_hidden = f"NOT IN ({', '.join(map(literal, names))})"
    match chooser, words_of(chooser):
        case [keyword, name, colon, *test], ["LAMBDA", _, ":", *_]:
            return [keyword, name, colon, "(", *test, ") AND", name, are_not_hidden]
        # Where it can, a pattern stays one, so that an alias may refer to its groups.
        case [Token(type="STRING") as pattern], _ if _may_match(unquote(pattern), names):
            return ["lambda c: regexp_matches(c,", pattern, ") AND c", are_not_hidden]
    return hide_from_stars(chooser, hidden)


def _may_match(pattern: str, names: Sequence[str]) -> bool:
    try:
        return bool(pc.any(pc.match_substring_regex(pa.array(names), pattern)).as_py())
    except pa.ArrowInvalid:
        return False


def hide_from_stars(items: Items, hidden: Hidden, is_list: bool = True) -> list[Item]:
    """Give each star of one SELECT an EXCLUDE. Outside a list of columns, a bare star is that of `count(*)`."""
    if not hidden:
        return list(items)
    words, result, position = words_of(items), list[Item](), 0
    while position < len(items):
        item, qualifier = items[position], qualifier_of(items, position)
        if isinstance(item, Brackets) and not _has_own_tables(item):
            if words[position - 1] == "COLUMNS":
                item = item.with_items(_hide_from_columns_call(item.items, hidden))
            else:
                item = item.with_items(hide_from_stars(item.items, hidden, is_list=False))
        result.append(item)
        if (is_list or qualifier) and is_star(words, position) and (excluded := _qualified_names(hidden, qualifier)):
            own: Items = []
            if words[position + 1 : position + 2] in (["EXCLUDE"], ["EXCEPT"]) and position + 2 < len(items):
                position += 2
                own = [",", *(listed.items if isinstance(listed := items[position], Brackets) else [listed])]
            result += [f"EXCLUDE ({excluded}", *own, ")"]
        position += 1
    return result


def _qualified_names(hidden: Hidden, only: str | None) -> str:
    qualified = (f"{quote(alias)}.{quote(name)}" for alias in hidden if only in (None, alias) for name in hidden[alias])
    return ", ".join(qualified)
