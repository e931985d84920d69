"""Guess a column's stattype from its dtype, its values and its name."""

import re
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.variables.text_dates import FEW_DATES, ISO_MOMENT, parse_text_dates
from bayesloom.engine.variables.values import as_numbers, distinct_labels, holds_numbers, holds_times, is_duration

IGNORE = "ignore"


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


# A name that ends in one of these holds codes, whatever its numbers look like.
_CODE_WORDS = _set_of("id ids code key type class category zip zipcode postcode fips nbr status sku uid pk")
# These say so only if the column has few values.
_GROUP_WORDS = _set_of(
    """branch brand channel city cluster color colour country county department dept district ethnicity gender
    group kind label occupation product race region religion sector segment sex site species state store team ward
    zone"""
)
# And these only if it has nearly as many as rows.
_KEY_WORDS = _set_of("account idx index isbn no num number phone ref row rowid serial ssn telephone unnamed")
_COUNT_WORDS = _set_of("n nb num number count counts cnt qty quantity visits children siblings times")
# A column of keys or names ends in one of the first, after one of the second; or in one of the third.
_NAMING_WORDS = _set_of("id key uid uuid pk no nbr number name")
_PEOPLE_WORDS = _set_of(
    """account applicant author borrower buyer client customer doctor driver employee household member participant
    patient person respondent student subject user"""
)
_PERSONAL_WORDS = _set_of("address email firstname iban lastname mrn phone ssn surname telephone username")
# A column named only "customer" that has no more labels than these holds kinds of customer.
_FEW_ROLES = 12
_NOT_IDS = ("acid", "aid", "bid", "fluid", "grid", "humid", "lipid", "liquid", "mid", "oid", "rapid", "solid", "valid")
# By the end of a name: what it holds, and the least and greatest value of that.
_CYCLES = {
    r"(^|_)(hour|hr|hour_of_day)$": ("hours of the day", 0, 23),
    r"(^|_)(month|mnth|month_of_year)$": ("months", 1, 12),
    r"(^|_)(weekday|dow|day_of_week|dayofweek)$": ("days of the week", 0, 7),
    r"(^|_)(azimuth|bearing|heading|direction|wind_dir)(_deg|_degrees)?$": ("compass directions", 0, 360),
}
# Below this many values, all of them being distinct says nothing.
_FEWEST_FOR_KEY = 10
# The mean length at which text is prose.
_FEWEST_WORDS = 7
_MOST_CLOSED_LABELS = 100
_MOST_GUESSED_LABELS = 20_000


class Guess(NamedTuple):
    """A stattype, or `IGNORE`, with the reason to show the user."""

    stattype: str
    reason: str


class ColumnSummary(NamedTuple):
    """What a guess needs of a column. Text is judged by its distinct cells, so those stand in for all of them."""

    cells: "pd.Series[Any]"
    # Of the whole column, leaving out blanks.
    n_values: int

    @classmethod
    def of(cls, column: "pd.Series[Any]") -> Self:
        is_text = isinstance(column.dtype, pd.StringDtype)
        return cls(pd.Series(column.unique()) if is_text else column, int(column.count()))


def guess_stattype(name: str, evidence: ColumnSummary) -> Guess:
    """Guess the stattype of the column that has this name and these cells."""
    values = evidence.cells.dropna()
    if values.empty:
        return Guess(IGNORE, "every cell is blank")
    if holds_numbers(values) or holds_times(values):
        numbers = as_numbers(values, name)
        if numbers.min() == numbers.max():
            return Guess(IGNORE, "it has only one value")
        if holds_times(values):
            return Guess("datetime", "it holds dates or times")
        if is_duration(values.dtype):
            return Guess("numerical", "it holds durations")
        return _guess_numbers(_name_words(name), numbers)
    try:
        labels = distinct_labels(values, name)
    except Error:
        return Guess(IGNORE, "it holds lists or the like")
    if len(labels) == 1:
        return Guess(IGNORE, "it has only one value")
    if types.infer_dtype(labels) == "boolean":
        return Guess("boolean", "it is true or false")
    if isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered:
        return Guess("ordinal", "its categories are ordered")
    if len(labels) > FEW_DATES and parse_text_dates(values) is not None:
        return Guess("datetime", "its text is dates or times")
    return _guess_text(labels, evidence.n_values)


def plainest_stattype(column: "pd.Series[Any]") -> str:
    """A stattype that any column of this dtype fits."""
    return "datetime" if holds_times(column) else "numerical" if holds_numbers(column) else "nominal"


def _name_words(name: str) -> list[str]:
    """The words of a column's name, in lower case. What is in brackets is a unit or a remark, and is left out."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", re.sub(r"\(.*?\)", " ", name))
    return [word.lower() for word in words] or [""]


def _sample_texts(labels: "pd.Index[Any]") -> list[str]:
    return [str(label) for label in labels[:: len(labels) // 1000 + 1]]


def is_prose(labels: "pd.Index[Any]") -> bool:
    """Whether labels have enough words, on average, to be free text."""
    return bool(np.mean([len(text.split()) for text in _sample_texts(labels)]) >= _FEWEST_WORDS)


def names_individuals(name: str, n_labels: int) -> bool:
    """Whether a column's labels are keys or names of people, though each may have many rows."""
    *qualifiers, subject = _name_words(name)
    if subject in _PERSONAL_WORDS or (subject == "name" and not qualifiers):
        return n_labels > 2
    if subject not in _NAMING_WORDS:
        return subject.removesuffix("id") in _PEOPLE_WORDS and n_labels > (2 if subject.endswith("id") else _FEW_ROLES)
    is_personal = bool(qualifiers) and qualifiers[-1] in _PEOPLE_WORDS | {"first", "last", "full"}
    return is_personal or (subject != "name" and n_labels > _MOST_CLOSED_LABELS)


def names_units(name: str) -> bool:
    """Whether a column's name is that of a key, or of the people or the like that were sampled."""
    subject = _name_words(name)[-1]
    return subject in _NAMING_WORDS - {"name", "number"} or subject.removesuffix("id") in _PEOPLE_WORDS


def _guess_text(labels: "pd.Index[Any]", n_values: int) -> Guess:
    guess = _guess_labels(n_values, len(labels))
    if n_values < _FEWEST_FOR_KEY:
        return guess
    if len(labels) > 0.5 * n_values and is_prose(labels):
        return Guess(IGNORE, "it is free text")
    sample = _sample_texts(labels)
    if len(labels) > FEW_DATES and np.mean([bool(ISO_MOMENT.match(text)) for text in sample]) >= 0.8:
        return guess._replace(reason=f"{guess.reason}; most look like dates, but not all can be read as such")
    if len(labels) >= _FEWEST_FOR_KEY and (is_number := pd.notna(pd.to_numeric(sample, errors="coerce"))).mean() >= 0.8:
        cause = "they are stored as text" if is_number.all() else f"{sample[is_number.argmin()]!r} is not"
        return guess._replace(reason=f"{guess.reason}; most look like numbers, but {cause}")
    return guess


def _guess_labels(n_values: int, n_distinct: int) -> Guess:
    if n_values >= _FEWEST_FOR_KEY and n_distinct > 0.9 * n_values:
        return Guess(IGNORE, "nearly every value is different, as in a key")
    if n_distinct > _MOST_GUESSED_LABELS:
        return Guess(IGNORE, f"it has {n_distinct:,} labels, as an identifier would")
    if n_distinct > _MOST_CLOSED_LABELS:
        return Guess("unbounded_nominal", f"it has {n_distinct:,} labels, and more would be no surprise")
    return Guess("nominal", f"it has {n_distinct} labels")


def _guess_numbers(words: list[str], values: Floats) -> Guess:
    # In price_per_store or days_in_month, the last word is not what the column holds.
    subject = words[0] if {"per", "by", "in", "from", "to", "since", "for"} & set(words[1:-1]) else words[-1]
    is_whole = all(np.array_equal(part, np.floor(part)) for part in (values[:100], values))
    if subject == words[-1] and (cycle := _named_cycle("_".join(words), values, is_whole)):
        return Guess("cyclic", f"its name and its range are those of {cycle}")
    if not is_whole or np.isinf(values).any():
        return Guess("numerical", "it holds measurements" + _zero_spike_remark(values))

    distinct, counts = np.unique(values, return_counts=True)
    if _is_key(words, subject, values, len(distinct)):
        return Guess(IGNORE, "it identifies the rows")
    is_count = distinct[0] >= 0 and (words[0] in _COUNT_WORDS or subject in _COUNT_WORDS - _KEY_WORDS)
    if is_count and (subject not in _CODE_WORDS or "of" in words):
        return Guess("counts", "it holds whole numbers, and its name says that they count something")
    is_group = subject in _GROUP_WORDS and len(distinct) <= min(_MOST_CLOSED_LABELS, len(values) / 4)
    if is_group or subject in _CODE_WORDS or words[0] in ("id", "code", "type"):
        guess = _guess_labels(len(values), len(distinct))
        return guess if guess.stattype == IGNORE else guess._replace(reason="its name marks its numbers as codes")
    if len(distinct) == 2 and (len(values) >= 6 or distinct.tolist() == [0, 1]):
        return Guess("nominal", "it has only two values")
    is_scattered = np.ptp(distinct) > 20 * len(distinct) and len(np.unique(np.diff(distinct))) > 1
    if is_scattered and len(distinct) <= min(8, len(values) / 10) and counts.min() >= 3:
        return Guess("nominal", f"its {len(distinct)} values lie far apart, as codes do")
    return Guess("numerical", "it holds whole numbers" + _zero_spike_remark(values))


def _zero_spike_remark(values: Floats) -> str:
    return ", with a spike at zero" if np.mean(values == 0) >= 0.3 else ""


def _named_cycle(name: str, values: Floats, is_whole: bool) -> str | None:
    """The cycle, such as "months", that a column's name and range both suggest; or None."""
    for pattern, (what, low, high) in _CYCLES.items():
        if re.search(pattern, name) and (is_whole or high == 360):
            is_inside = low <= values.min() and values.max() <= high
            # Only values that go nearly all the way round show that the ends meet.
            return what if is_inside and 0.85 * (high - low) <= np.ptp(values) and np.ptp(values) != 7 else None
    return None


def _is_key(words: list[str], subject: str, values: Floats, n_distinct: int) -> bool:
    """Whether a column of whole numbers identifies the rows, by its name or by counting them."""
    if len(values) < _FEWEST_FOR_KEY or n_distinct <= 0.5 * len(values):
        return False
    is_joined_id = subject.endswith("id") and not subject.endswith(_NOT_IDS)
    if words[0] in _COUNT_WORDS and len(words) > 1:
        return False
    if subject in _CODE_WORDS or is_joined_id or words[0] == "id":
        return True
    if subject in _KEY_WORDS and n_distinct == len(values) and (subject != "index" or len(words) == 1):
        return True
    is_time = bool({"year", "day", "week", "time", "age"} & set(words))
    return not is_time and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
