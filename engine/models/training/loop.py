"""The one training loop: summarize the data, add the summaries, update the model, and repeat."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesloom.engine.models.core.summaries import EMPTY_TALLY, Summary, TrainingTally, add_summaries, scale_summary
from bayesloom.engine.models.core.trainable import Trainable
from bayesloom.engine.models.data import checks, pomegranate_hints
from bayesloom.engine.models.data.batches import TrainingBatch
from bayesloom.engine.running.threads import count_threads


class Iteration(NamedTuple):
    """What `progress` is told after each update."""

    number: int
    # The weighted mean for a row or step, under the parameters that the iteration began with.
    log_likelihood: float
    improvement: float
    seconds: float


@dataclass(frozen=True)
class TrainingOptions:
    """How to train. Every model takes these as keywords."""

    max_iter: int = 200
    # Stop once the mean log-likelihood gains no more than this; None runs every iteration.
    tol: float | None = 1e-4
    n_init: int = 1
    batch_size: int | None = None
    batches_per_epoch: int | None = None
    # Minibatch t counts for t ** -lr_decay against all before it.
    lr_decay: float = 0.6
    # The share of each old parameter that an update keeps.
    inertia: float = 0.0
    n_jobs: int | None = None
    device: str = "cpu"
    # True prints each iteration. A function is called with it, and stops the fit by returning True.
    progress: bool | Callable[[Iteration], object] = False
    random_state: Any = None

    @classmethod
    def merge(cls, *layers: Mapping[str, Any]) -> "TrainingOptions":
        """Combine several sets of options, of which later ones override earlier ones."""
        merged = {name: value for layer in layers for name, value in layer.items()}
        for name in merged.keys() - OPTION_NAMES:
            raise pomegranate_hints.unknown_keyword(name, OPTION_NAMES)
        return cls(**merged)

    def __post_init__(self) -> None:
        checks.whole_number("max_iter", self.max_iter, 0)
        checks.whole_number("n_init", self.n_init)
        checks.one_of("device", self.device, ("cpu", "cuda"))
        count_threads(self.n_jobs)
        if self.tol is not None:
            checks.positive_number("tol", self.tol, or_zero=True)
        for name in ("batch_size", "batches_per_epoch"):
            if getattr(self, name) is not None:
                checks.whole_number(name, getattr(self, name))
        for name in ("inertia", "lr_decay"):
            checks.proportion(name, getattr(self, name))


OPTION_NAMES = tuple(field.name for field in fields(TrainingOptions))


class TrainingSource(Protocol):
    """Training data, wherever it lies."""

    def sample(self, size: int, rng: np.random.Generator) -> TrainingBatch:
        """About `size` rows or steps to start a model from, with some of every label."""

    def tallies(self, model: Trainable, scored: bool) -> Iterator[TrainingTally]:
        """One pass, batch by batch. Each is summarized under the parameters of the moment that it is asked for."""


def tally_all(model: Trainable, source: TrainingSource, scored: bool) -> TrainingTally:
    total = EMPTY_TALLY
    for tally in source.tallies(model, scored):
        total = total.plus(tally)
    if not total.weight > 0:
        raise checks.InvalidInput(checks.NOTHING_TO_LEARN)
    return total


def train(model: Trainable, source: TrainingSource, options: TrainingOptions) -> list[float]:
    """Improve a model that has been started, and return the mean log-likelihood before each update."""
    history: list[float] = []
    started, is_minibatched = time.monotonic(), options.batches_per_epoch is not None
    passes = _minibatches(model, source, options) if is_minibatched else _whole_passes(model, source)
    for number, tally in zip(range(1, options.max_iter + 1), passes, strict=False):
        update_with_inertia(model, tally.summary, options.inertia)
        mean = tally.log_likelihood / tally.weight
        improvement = mean - history[-1] if history else np.inf
        history += [] if np.isnan(mean) else [mean]
        if report_progress(options.progress, Iteration(number, mean, improvement, time.monotonic() - started)):
            break
        if options.tol is not None and abs(improvement) <= options.tol and not is_minibatched:
            break
    return history


def _whole_passes(model: Trainable, source: TrainingSource) -> Iterator[TrainingTally]:
    # A model with a closed form is not scored, which would cost more than fitting it.
    yield (tally := tally_all(model, source, scored=model.is_iterative))
    while tally.is_provisional:
        yield (tally := tally_all(model, source, scored=True))


def _minibatches(model: Trainable, source: TrainingSource, options: TrainingOptions) -> Iterator[TrainingTally]:
    """Stepwise EM: each update is from a running average of the minibatches' summaries."""
    running, pending, n_batches, n_updates = None, EMPTY_TALLY, 0, 0
    while True:
        before = n_batches
        for tally in source.tallies(model, scored=True):
            if tally.weight > 0:
                pending, n_batches = pending.plus(tally), n_batches + 1
                if n_batches % (options.batches_per_epoch or 1) == 0:
                    n_updates += 1
                    step = n_updates**-options.lr_decay
                    running = add_summaries(
                        scale_summary(running, 1 - step) if step < 1 else None, scale_summary(pending.summary, step)
                    )
                    yield pending._replace(summary=running)
                    pending = EMPTY_TALLY
        if n_batches == before:
            return


def update_with_inertia(model: Trainable, summary: Summary, inertia: float) -> None:
    """Update a model from a summary, and then move each parameter back by its share of inertia. This is EM's M step."""
    if model.frozen:
        return
    parts = model._walk_parts() if inertia else [model]
    shares = [(part, share) for part in parts if (share := part._own_inertia(inertia))]
    before = [(part, share, name, getattr(part, name)) for part, share in shares for name in part.parameter_names]
    model.update(summary)
    for part, share, name, old in before:
        if old is not None and np.shape(old) == np.shape(getattr(part, name)):
            setattr(part, name, old + (1 - share) * (getattr(part, name) - old))


def report_progress(progress: bool | Callable[[Iteration], object], iteration: Iteration) -> bool:
    """Tell the user of an iteration, and return whether they ask to stop."""
    if callable(progress):
        return progress(iteration) is True
    if progress:
        score = "" if np.isnan(iteration.log_likelihood) else f", mean log-likelihood {iteration.log_likelihood:.6g}"
        print(f"Iteration {iteration.number}: {iteration.seconds:.2f} s{score}")
    return False
