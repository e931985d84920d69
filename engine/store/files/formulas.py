"""Adding and removing the apostrophe that keeps a spreadsheet from running a CSV file's text as a formula."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# A dash or a negative number runs nothing. Text that has apostrophes already gets one more, so that taking one off is
# always right. Arrow and DuckDB read the pattern alike.
FORMULA_PATTERN = r"(?s)^['\s\pZ]*(?:[=+@]|-.*[^\d.])"
_GUARDED_PATTERN = FORMULA_PATTERN.replace("^", "^'", 1)


class FormulaGuard:
    """Guards the text of one CSV file, and remembers what it changed."""

    def __init__(self) -> None:
        # For each batch that had any, how many cells were guarded, and the first of them.
        self._batches: list[tuple[int, str]] = []

    def protect(self, texts: Any) -> Any:
        """Arrow text, with an apostrophe before each cell that a spreadsheet would run."""
        is_formula = pc.match_substring_regex(texts, FORMULA_PATTERN)
        if len(formulas := texts.filter(is_formula)):
            self._batches.append((len(formulas), formulas[0].as_py()))
        return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)

    def protect_objects(self, cells: Sequence[Any]) -> list[Any]:
        """The same for Python objects, of which those that are no text stay as they are."""
        texts = self.protect(pa.array([cell if isinstance(cell, str) else None for cell in cells], pa.string()))
        return [cell if text is None else text for cell, text in zip(cells, texts.to_pylist(), strict=True)]

    @property
    def remark(self) -> str:
        """What whoever saves the file should know; empty if no cell was changed."""
        if not (n_cells := sum(n_cells for n_cells, _ in self._batches)):
            return ""
        return (
            f"The CSV has an apostrophe before {n_cells:,} cell{'s' * (n_cells > 1)}, such as "
            f"{self._batches[0][1][:40]!r}, which a spreadsheet would take for a formula. XLSX and Parquet keep every "
            "cell as it is."
        )


def remove_guards(content: bytes, labels: list[str], columns: list[Any]) -> tuple[list[str], list[Any], list[str]]:
    """The labels and text columns of a file with this content, as they were before they were guarded; and a note."""
    # Few files have any, and one search of the bytes is far quicker than a search of each column.
    if not re.search(rb"'[\s\x80-\xff]*[-=+@]", content):
        return labels, columns, []
    examples = []

    def remove(cells: Any) -> Any:
        texts = cells.cast(pa.string())
        is_guarded = pc.match_substring_regex(texts, _GUARDED_PATTERN)
        if not len(guarded := texts.filter(is_guarded)):
            return cells
        examples.append(guarded[0].as_py()[1:41])
        return pc.if_else(is_guarded, pc.utf8_slice_codeunits(texts, 1), texts)

    labels, columns = remove(pa.array(labels, pa.string())).to_pylist(), list(map(remove, columns))
    note = "The guarding apostrophe before text such as {!r} was taken off; GUARD_FORMULAS = FALSE keeps it."
    return labels, columns, [note.format(example) for example in examples[:1]]
