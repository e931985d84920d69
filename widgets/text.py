"""Numbers, durations and progress, as people read them."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine import warmup
from bayesloom.engine.jobs import Job

COMPILING = "Compiling the engine, which is slow only the first time after installing"


def cell_text(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        # No comma below ten thousand, since the number may be a year.
        return f"{value:,.0f}" if 9999.5 <= abs(float(value)) < 1e15 else f"{value:.4g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[Any], most: int) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def job_status(job: Job) -> str:
    progress = job.progress
    models = f"{progress.n_finished} of {count(progress.n_models, 'model')}"
    if progress.status == "failed":
        return f"The analysis of {job.title} failed: {job.error}"
    if progress.status == "done":
        return f"Analyzed {count(progress.n_models, 'model')} of {job.title} in {duration(progress.elapsed)}"
    if progress.status == "stopped":
        return f"Stopped analyzing {job.title} after {duration(progress.elapsed)}; every finished iteration is kept"
    if warmup.is_compiling() and not progress.n_finished:
        return COMPILING
    left = f", about {duration(progress.seconds_left)} left" if progress.seconds_left else ""
    return f"Analyzing {job.title}: {progress.fraction:.0%}, {models} finished{left}"


def paragraph(text: str, kind: str) -> str:
    """HTML that shows the text as it is, dollar signs included; nothing for no text."""
    return text and f'<div class="bl-{kind} tex2jax_ignore mathjax_ignore">{html.escape(text)}</div>'
