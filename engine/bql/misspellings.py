"""Finding the keyword that was misspelt in a statement which failed.

A misspelt keyword reads as a name, so the statement fails somewhere else, and for some other reason. The word to blame
is one that names nothing, and that is a slip away from a keyword which could stand in its place.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from bayesloom.engine.bql.duckdb_words import sql_keywords
from bayesloom.engine.bql.items import words_of
from bayesloom.engine.bql.tokens import Token
from bayesloom.engine.bql.vocabulary import keywords, what_may_follow

# Only so many unknown words are looked into, from the error outwards.
_MOST_SUSPECTS = 40
# A keyword this long is still recognised after two slips.
_LONG = 7


class Misspelling(NamedTuple):
    token: Token
    # The nearest keywords, which are equally near.
    meant: list[str]


def edit_distance(left: str, right: str) -> int:
    """The fewest letters to add, drop or change, and neighbours to swap, that make one word the other."""
    rows = [list(range(len(right) + 1))]
    for i, letter in enumerate(left, 1):
        rows.append(row := [i])
        for j, other in enumerate(right, 1):
            row.append(min(rows[i - 1][j - 1] + (letter != other), rows[i - 1][j] + 1, row[-1] + 1))
            if i > 1 and j > 1 and (letter, left[i - 2]) == (right[j - 2], other):
                row[j] = min(row[j], rows[i - 2][j - 2] + 1)
    return rows[-1][-1]


def nearest(word: str, candidates: Iterable[str]) -> list[str]:
    """The nearest of those that the word could be a slip for."""
    # Of two that are equally near, one with the same letters is the likelier: FORM is FROM, and not FOR.
    distances = {
        candidate: (distance, sorted(candidate) != sorted(word))
        for candidate in candidates
        if abs(len(candidate) - len(word)) <= (most := 1 + (len(candidate) >= _LONG))
        and (distance := edit_distance(word, candidate)) <= most
    }
    return sorted(candidate for candidate, distance in distances.items() if distance == min(distances.values()))


def is_unknown(tokens: Sequence[Token], place: int, names: Collection[str]) -> bool:
    """Whether a token is a bare word that means nothing. `names` are in capitals."""
    word, around = tokens[place].upper(), words_of([*tokens[place - 1 : place], *tokens[place + 1 : place + 2]])
    return tokens[place].type == "WORD" and word not in names and "." not in around and not _is_keyword(word)


def _is_keyword(word: str) -> bool:
    # DuckDB has a statement of this name, which knows nothing of models.
    return word != "ANALYSE" and (word in sql_keywords() or word in keywords())


def find_misspelling(tokens: Sequence[Token], error_place: int, names: Collection[str]) -> Misspelling | None:
    """The misspelling nearest to where the statement failed. `names` are all that mean something, in capitals."""
    places = sorted(range(len(tokens)), key=lambda place: abs(place - error_place))[: 10 * _MOST_SUSPECTS]
    for place in [place for place in places if is_unknown(tokens, place, names)][:_MOST_SUSPECTS]:
        word = tokens[place].upper()
        # One letter is far likelier an alias.
        if len(word) == 1:
            continue
        here = what_may_follow(tokens[:place])
        if word in here.keywords or not (meant := nearest(word, here.keywords)):
            continue
        leading_on = [keyword for keyword in meant if _leads_on(tokens, place, keyword)]
        # Where a name can stand too, the statement's own error is better if one is as near, or if no keyword reads on.
        if here.kinds and not leading_on:
            meant = [keyword for keyword in meant if not _is_stranded(tokens, place, keyword)]
            if not meant or set(nearest(word, [*meant, *names])) - set(meant):
                continue
        return Misspelling(tokens[place], leading_on or meant)
    return None


def _is_stranded(tokens: Sequence[Token], place: int, keyword: str) -> bool:
    """Whether the keyword needs more after it, and what comes is what would follow a name."""
    [following] = words_of(tokens[place + 1 : place + 2]) or [")"]
    follows_name = following in {*",)=<>+/", *what_may_follow(tokens[: place + 1]).keywords}
    after_keyword = what_may_follow(_with_keyword(tokens, place, keyword)).keywords
    # FROM can follow whatever is a whole value.
    return follows_name and after_keyword.isdisjoint([following, "FROM"])


def _leads_on(tokens: Sequence[Token], place: int, keyword: str) -> bool:
    """Whether the next word could follow this keyword, and not a name."""
    if place + 1 == len(tokens):
        return False
    following, after_keyword = tokens[place + 1].upper(), what_may_follow(_with_keyword(tokens, place, keyword))
    is_possible = following in after_keyword.keywords or (following.isidentifier() and bool(after_keyword.kinds))
    return is_possible and following not in what_may_follow(tokens[: place + 1]).keywords


def _with_keyword(tokens: Sequence[Token], place: int, keyword: str) -> list[Token]:
    """The tokens as far as one place, with a keyword there."""
    return [*tokens[:place], Token("WORD", keyword, tokens[place].start_pos, tokens[place].end_pos)]
