"""One model's way through a job: its turns, its progress and its checkpoints."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.protocol import UNFINISHED, Learner, Monitor, Plan, Stopped
from bayesloom.engine.running.budget import share_of

# Each turn starts by laying the model over the table, so it should not be brief.
_SHORTEST_ITERATIONS, _SHORTEST_SECONDS = 16, 2.0
_TRACE_POINTS = 400

Trace = list[tuple[float, float]]
# What is stored of a model. A draft is what a first fit leaves if it is stopped.
Kept = Literal["nothing", "draft", "whole"]


class Task(NamedTuple):
    """One model to fit."""

    number: int
    # Reads the model as it was last saved; None for a new one.
    previous: Callable[[], Arrays | None]
    # Depends on nothing but the database's seed and the model, so the thread count cannot change a result.
    seed: Sequence[int]
    kept: Kept = "nothing"


class Checkpoint(NamedTuple):
    """Progress is saved whenever either of these has passed."""

    iterations: float = np.inf
    seconds: float = 30.0


class Run:
    """One model within a job. It is fitted in turns, and saved at checkpoints and at the end of each turn."""

    def __init__(
        self, task: Task, plan: Plan, save: Callable[[int, Arrays, int], None], checkpoint: Checkpoint, monitor: Monitor
    ) -> None:
        self.task = task
        self.monitor = monitor
        self.kept = task.kept
        self.has_begun = self.is_finished = False
        # Its share of the job's time.
        self.seconds = np.inf
        # The model between turns.
        self.arrays: Arrays | None = None
        self._plan, self._write, self._checkpoint = plan, save, checkpoint
        self._rng = np.random.default_rng(task.seed)
        default = 1 if plan.seconds is None else np.inf
        self._iterations = default if plan.iterations is None else plan.iterations
        self._iterations_done = self._seconds_done = 0.0
        # The fractions of the whole run at which this turn starts and ends, and the trace of earlier turns.
        self._span = (0.0, 0.0)
        self._earlier: Trace = []
        # Gives what has been fitted since the last save.
        self._pack: Callable[[], Arrays] | None = None
        self._n_in_turn = self._n_unsaved = 0
        self._saved_at = 0.0

    @property
    def fraction(self) -> float:
        return 1.0 if self.is_finished else self._overall_fraction(self.monitor.fraction)

    @property
    def iterations_left(self) -> float:
        return self._iterations - self._iterations_done

    @property
    def trace(self) -> Trace:
        return _thin_trace(
            self._earlier + [(self._overall_fraction(at), score) for at, score in list(self.monitor.trace)]
        )

    def _overall_fraction(self, fraction_of_turn: float) -> float:
        start, end = self._span
        return start + fraction_of_turn * (end - start)

    def _fraction_after(self, iterations: float, seconds: float) -> float:
        return min(max(share_of(iterations, self._iterations), share_of(seconds, self.seconds)), 1.0)

    def take_turn(self, learner: Learner, most_seconds: float) -> None:
        """Fit the model for one turn, and save it."""
        if not self.has_begun:
            self.has_begun, self.arrays = True, self.task.previous()
        if not self._is_first_fit and not most_seconds:
            self.is_finished = True
            return
        iterations, seconds = self._size_turn(most_seconds)
        # A first fit seldom needs all the time that it may take.
        expected = 0 if self._is_first_fit else seconds
        end = self._fraction_after(self._iterations_done + iterations, self._seconds_done + expected)
        earlier, start = self.trace, self.fraction
        self.monitor = replace(
            self.monitor, fraction=0.0, trace=[], on_iteration=self._on_iteration, on_draft=self._on_progress
        )
        self._earlier, self._span = earlier, (start, max(start, end))
        plan = replace(
            self._plan,
            iterations=None if np.isinf(iterations) or self._is_unlimited else int(iterations),
            seconds=None if np.isinf(seconds) else seconds,
        )
        self._n_in_turn, self._saved_at = 0, (started := time.monotonic())
        try:
            self.arrays = learner.fit(self.arrays, plan, self._rng, self.monitor)
            self._save(self.arrays)
        except Stopped:
            self._save_last()
            return
        finally:
            self._pack = None
        # A fit that converges ends its turn early, and is charged for the whole of it.
        spent, ran_out = time.monotonic() - started, self._n_in_turn < iterations and seconds < np.inf
        self._iterations_done += self._n_in_turn if ran_out else iterations
        self._seconds_done += max(spent, seconds) if ran_out else spent
        reached = self._fraction_after(self._iterations_done, self._seconds_done)
        self._span, self.monitor.fraction = (start, max(start, reached)), 1.0
        self.is_finished = reached >= 1 - 1e-9

    @property
    def _is_first_fit(self) -> bool:
        return self.arrays is None or UNFINISHED in self.arrays

    @property
    def _is_unlimited(self) -> bool:
        return self._plan.iterations is None and self._plan.seconds is None

    def _size_turn(self, most_seconds: float) -> tuple[float, float]:
        """The next turn's iterations and seconds: a new model's first fit alone, and later as much again as is done."""
        iterations = self.iterations_left
        seconds = min(self.seconds - self._seconds_done, most_seconds)
        if self._is_first_fit:
            return min(iterations, 1), seconds
        if iterations < np.inf:
            iterations = min(iterations, max(self._iterations_done, _SHORTEST_ITERATIONS))
        if seconds < np.inf:
            seconds = min(seconds, max(self._seconds_done, _SHORTEST_SECONDS))
        return iterations, seconds

    def _on_iteration(self, pack: Callable[[], Arrays]) -> None:
        self._n_in_turn += 1
        self._n_unsaved += 1
        self._on_progress(pack)

    def _on_progress(self, pack: Callable[[], Arrays]) -> None:
        self._pack = pack
        if len(self.monitor.trace) > 2 * _TRACE_POINTS:
            self.monitor.trace[:] = _thin_trace(self.monitor.trace)
        is_late = time.monotonic() - self._saved_at >= self._checkpoint.seconds
        if is_late or self._n_unsaved >= self._checkpoint.iterations:
            self._save_last()

    def _save_last(self) -> None:
        if self._pack is not None:
            self._save(self._pack())

    def _save(self, arrays: Arrays) -> None:
        self._write(self.task.number, arrays, self._n_unsaved)
        self._pack, self._n_unsaved, self._saved_at = None, 0, time.monotonic()
        self.kept = "draft" if UNFINISHED in arrays else "whole"


def _thin_trace(trace: Trace) -> Trace:
    """Keep the last point of each of `_TRACE_POINTS` even stretches of the run."""
    if len(trace) <= _TRACE_POINTS:
        return trace
    scale = (_TRACE_POINTS - 1) / (trace[-1][0] or 1)
    return list({int(point[0] * scale): point for point in trace}.values())
