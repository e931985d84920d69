"""Numbers, durations and progress, as people read them."""

import contextlib
import html
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine import warmup
from bayesloom.engine.inference.findings.words import count as count
from bayesloom.engine.inference.findings.words import percent as percent
from bayesloom.engine.inference.findings.words import series as series
from bayesloom.engine.running.jobs import Job, Progress

COMPILING = "Compiling the engine, which is slow only the first time after installing"


def cell_text(value: Any, n_digits: int = 4) -> str:
    """A cell of any type as text; nothing for a blank. A float gets so many significant digits, or its whole part."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    # Commas begin at a million, since a smaller number may be a year or a code.
    comma = "," if isinstance(value, Real) and abs(float(value)) >= 1e6 else ""
    if isinstance(value, float | np.floating):
        n_whole_digits = len(f"{abs(value):.0f}") if abs(float(value)) < 1e15 else 0
        return f"{value:{comma}.{max(n_digits, n_whole_digits)}g}"
    if comma and abs(float(value)) < 1e15:
        return f"{value:,.0f}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)


def exact_text(value: Any) -> str:
    """A cell with enough digits to check it against its source. BQL lists the cells of several columns as text."""
    with contextlib.suppress(ValueError):
        if isinstance(value, str) and "." in value and repr(float(value)) == value:
            value = float(value)
    return cell_text(value, 8)


def column_texts(column: "pd.Series[Any]") -> list[str]:
    """Floats get one number of decimals, so that they line up: no more than gives a middling one four digits."""
    if pd.api.types.is_integer_dtype(column):
        return ["" if value is pd.NA else str(value) for value in column.tolist()]
    if not pd.api.types.is_float_dtype(column):
        return [cell_text(value) for value in column.tolist()]
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    # A fixed number of decimals would turn the smallest of a wide spread into zeros.
    if not len(sizes) or sizes.min() < max(np.median(sizes) / 100, 1e-4) or sizes.max() >= 1e6:
        return [cell_text(value) for value in numbers]
    most = max(3 - int(np.floor(np.log10(np.median(sizes)))), 0)
    decimals = next(n for n in range(most + 1) if np.array_equal(sizes.round(n), sizes.round(most)))
    return ["" if np.isnan(value) else f"{value:.{decimals}f}" for value in numbers]


def abridged_list(names: Sequence[Any], most: int) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def job_status(job: Job) -> str:
    """One line on how far an analysis has got, or how it ended."""
    progress = job.progress
    models = f"{progress.n_finished} of {count(progress.n_models, 'model')}"
    if progress.status == "failed":
        return f"The analysis of {job.title} failed: {job.error}"
    if progress.status == "done":
        return f"Analyzed {count(progress.n_models, 'model')} of {job.title} in {duration_text(progress.elapsed)}"
    if progress.status == "stopped":
        return f"Stopped analyzing {job.title} after {duration_text(progress.elapsed)}; {_what_is_kept(progress)}"
    if progress.status == "stopping":
        return f"Stopping the analysis of {job.title}, and saving its work"
    if warmup.is_compiling() and not progress.n_finished:
        return COMPILING
    left = f", about {duration_text(progress.seconds_left)} left" if progress.seconds_left else ""
    if progress.status == "refining":
        return f"Refining the models of {job.title}: {progress.fraction:.0%}{left}. Dependence and clusters are ready"
    return f"Analyzing {job.title}: {progress.fraction:.0%}, {models} finished{left}"


def _what_is_kept(progress: Progress) -> str:
    models = count(progress.n_models, "model")
    if progress.n_whole == progress.n_models:
        return "every finished iteration is kept"
    if progress.n_whole:
        drafts = f", and {count(progress.n_drafts, 'draft')} to go on from" * bool(progress.n_drafts)
        return f"kept {progress.n_whole} of {models}{drafts}"
    if progress.n_drafts:
        return f"kept a rough draft of {progress.n_drafts} of {models}, to answer with and go on from"
    return "nothing had been fitted yet"


def paragraph(text: str, kind: str) -> str:
    """HTML that shows the text as it is, dollar signs included; nothing for no text."""
    return text and f'<div class="bl-{kind} tex2jax_ignore mathjax_ignore">{html.escape(text)}</div>'
