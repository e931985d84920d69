"""Screening a column of labels for typos: rare labels that are one edit away from a common one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.encoding.rows import by_code
from bayesloom.engine.inference.findings.conversions import SCALE_MISTAKES
from bayesloom.engine.inference.findings.screens import Slip
from bayesloom.engine.variables.variable import Variable

_SPELLING, _SPELLING_RATE = "near spelling", 2e-4
# A slip is at most this common beside its label; one of case, spaces or the decimal point, the second.
_RARE_SPELLING, _RARE_FORM = 0.03, 0.25
# A label that recurs is doubted only in a column whose labels are less often so alike than this.
_RARE_COINCIDENCE = 0.1
# The new labels that a column with no rare ones is due, and the share of stray cells that hold a new label.
_PRIOR_NEW_LABELS, _NEW_IF_STRAY = 0.1, 0.2
_FEW_ROWS, _LONGEST_SPELT = 5, 60
# Labels this short are all near each other, so one that recurs is taken for a code of its own.
_LONGEST_CODE = 2


class _Resemblance(NamedTuple):
    """How a label resembles a commoner one."""

    n_rows: int
    code: int
    slip: str
    # Among codes of one length, to differ in one letter is usual, and to have one more is not.
    edit: str


class LabelScreen:
    """The `Screen` of a column of labels."""

    def __init__(self, variable: Variable, column: Floats) -> None:
        assert variable.labels is not None
        self.variable, labels = variable, list(variable.labels)
        self._counts = counts = np.bincount(column[np.isfinite(column)].astype(np.intp), minlength=len(labels))
        index = _SpellingIndex(labels, counts.tolist())
        self._resemblances: dict[int, _Resemblance] = {}
        # The recurring labels that are taken to be true, and for each kind of edit those that are so like another.
        settled, alike = set[int](), defaultdict[str, set[int]](set)
        for code, count in enumerate(counts.tolist()):
            found = [other for other in index.near_labels(labels[code]) if (other.n_rows, -other.code) > (count, -code)]
            if count > _FEW_ROWS and len(str(labels[code]).strip()) <= _LONGEST_CODE:
                found = [other for other in found if other.edit == "form"]
            if slips := [other for other in found if count <= max(_most_common_share(other) * other.n_rows, 1)]:
                self._resemblances[code] = max(slips)
            if count > (max(_FEW_ROWS, _SPELLING_RATE * max(slips).n_rows) if slips else 1):
                settled.add(code)
                for other in found:
                    alike[other.edit].add(code)
        # For each label that may be a slip, the chance that a true one would be as like another.
        self._coincidences = np.full(len(labels), np.nan)
        for code, resemblance in self._resemblances.items():
            self._coincidences[code] = (len(alike[resemblance.edit] - {code}) + 0.1) / (len(settled - {code}) + 1)
        self._is_doubted = (self._coincidences < _RARE_COINCIDENCE) | ((counts <= 1) & (self._coincidences >= 0))
        self._n_values = max(counts.sum(), 1)
        self._n_rare = np.sum(1 / counts[(counts > 0) & ~self._is_doubted])

    def doubts(self, values: Floats) -> Bools:
        return by_code(self._is_doubted, values, 0) > 0

    def as_modelled(self, values: Floats) -> Floats:
        return values

    def true_density(self, values: Floats, modelled: Floats) -> Floats:
        """The models' probability of each label, raised for rare ones, which they had too few rows to place."""
        counts, coincidences = by_code(self._counts, values, 0), by_code(self._coincidences, values)
        # As for Good and Turing, the other rare labels say how often a new one comes.
        n_others = self._n_rare - ((counts == 1) & ~self.doubts(values))
        as_new = (n_others + _PRIOR_NEW_LABELS) / self._n_values
        density = np.where(counts > 1, modelled + 1 / np.maximum(counts, 1) / self._n_values, as_new)
        return np.where(self.doubts(values), as_new * coincidences, density)

    def stray_density(self, values: Floats) -> Floats:
        is_new = (by_code(self._counts, values, 0) <= 1) & ~self.doubts(values)
        return np.where(is_new, _NEW_IF_STRAY, 0.0)

    def remoteness(self, values: Floats) -> Floats:
        return np.zeros(len(values))

    def neighbour_density(self, values: Floats, weights: Floats) -> Floats:
        return np.zeros(len(values))

    def slips(self, values: Floats) -> Iterator[Slip]:
        # Where labels crowd together, as codes do, a slip could as well have given any of many others.
        shares = np.minimum(_RARE_COINCIDENCE / 2 / by_code(self._coincidences, values, 1.0), 1) ** 2
        for slip in sorted({resemblance.slip for resemblance in self._resemblances.values()}):
            meant = np.full(len(self._counts), np.nan)
            for code, resemblance in self._resemblances.items():
                meant[code] = resemblance.code if resemblance.slip == slip else np.nan
            yield Slip(slip, _SPELLING_RATE, by_code(meant, values), shares)


def _most_common_share(resemblance: _Resemblance) -> float:
    return _RARE_FORM if resemblance.edit == "form" else _RARE_SPELLING


class _SpellingIndex:
    """A symmetric-deletion index of the labels that recur.

    Two spellings are near if taking at most one letter from each leaves the same.
    """

    def __init__(self, labels: Sequence[Any], counts: Sequence[int]) -> None:
        self._labels, self._counts = labels, counts
        # Every string of digits is near others. Only a key that was struck twice, as in 00, shows a slip among them.
        forms = (_normalised(label) for label in labels)
        self._code_lengths = {
            len(form) for form in forms if form.isdigit() and (len(form) == 1 or form[-1] != form[-2])
        }
        self._by_key: dict[str | float, list[int]] = defaultdict(list)
        for code, (label, count) in enumerate(zip(labels, counts, strict=True)):
            for key in () if count <= 1 else [_rounded(label)] if _is_number(label) else _deletions(label):
                self._by_key[key].append(code)

    def near_labels(self, label: Any) -> Iterator[_Resemblance]:
        """The recurring labels that are a near spelling of this one, or for a number a power of ten or a sign away."""
        if _is_number(label):
            for shift in SCALE_MISTAKES:
                for code in self._by_key.get(_rounded(label / shift.factor), ()):
                    yield _Resemblance(self._counts[code], code, shift.words, "form")
            return
        own = _normalised(label)
        is_code = own.isdigit() and len(own) in self._code_lengths
        for code in {code for key in _deletions(label) for code in self._by_key.get(key, ())}:
            other = _normalised(self._labels[code])
            edit = "form" if other == own else "letter" if len(other) == len(own) else "length"
            if edit == "form" or not is_code:
                yield _Resemblance(self._counts[code], code, _SPELLING, edit)


def _is_number(label: Any) -> bool:
    return isinstance(label, int | float | np.number) and not isinstance(label, bool | np.timedelta64)


def _rounded(number: Any) -> float:
    return float(f"{number:.12g}")


def _normalised(label: Any) -> str:
    """A label in lower case, with single spaces."""
    return " ".join(str(label).casefold().split())


def _deletions(label: Any) -> list[str | float]:
    """A label's normal form, and each way of deleting one letter from it."""
    form = _normalised(label)
    return list({form, *(form[:at] + form[at + 1 :] for at in range(len(form) * (len(form) <= _LONGEST_SPELT)))})
