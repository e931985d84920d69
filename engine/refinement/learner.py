"""Fitting a generator's refinement.

It is stored as: `effort`, the share of its steps that were taken, or 0 in a checkpoint; what it was fitted to; and
either a checkpoint for each network, or the verdict with the networks if they won.
"""

import json
import time
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Arrays, Ints
from bayesloom.engine.crosscat.query.ensemble import load
from bayesloom.engine.crosscat.resuming import keep_rows
from bayesloom.engine.crosscat.stored import kind_of, read_codings
from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.network import stored
from bayesloom.engine.network.density import NetworkDensity
from bayesloom.engine.network.hyperparameters import choose_hyperparameters, is_trainable
from bayesloom.engine.network.shrinking import shrink_heads
from bayesloom.engine.network.states import Committee
from bayesloom.engine.network.table import REGRESSED_ROWS, TrainingTable
from bayesloom.engine.network.training import Trainer, resample
from bayesloom.engine.protocol import Dataset, Monitor, Plan
from bayesloom.engine.refinement.judging import Contest, Verdict, find_blendable, find_cuts, hold_out, judge
from bayesloom.engine.running.budget import TRAINING_SHARE, FitBudget
from bayesloom.engine.running.threads import in_threads, one_blas_thread

# Training has time for no more rows than these.
_MOST_ROWS, _MOST_CELLS = 500_000, 8_000_000
# A refinement outlives edits to this share of the runs of rows, unless they cut a range by this share.
_FEW_EDITS, _SMALL_CUT = 0.02, 0.05
# The CrossCat models that each network is compared with.
_RIVALS = 4


class RefinementLearner:
    """Trains the networks for one generator, and judges them against its CrossCat models."""

    def __init__(
        self, dataset: Dataset, seed: int, models: Sequence[Arrays], n_models: int, previous: Arrays | None
    ) -> None:
        """Keep a sample of the dataset, to which `models` must be fitted as it is now."""
        # The networks obey what was ensured of most of the models.
        [(usual, _)] = Counter(model["apart"].tobytes() for model in models).most_common(1)
        self._models = [model for model in models if model["apart"].tobytes() == usual]
        self._variables, self._seed, self._previous = dataset.variables, seed, previous
        self._is_refinable, n_rows = is_trainable(dataset), len(dataset.rowids)
        self._recipe = choose_hyperparameters(n_rows, len(self._variables), n_models)
        size = min(n_rows, _MOST_ROWS, _MOST_CELLS // len(self._variables)) * self._is_refinable
        chosen = np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))
        sample = dataset.take(chosen)
        self._rowids, self._weights, self._units = sample.rowids, sample.weights, sample.groups
        self._rows, ranges = np.empty((len(self._variables), size)).T, np.zeros((len(self._variables), 2))
        for variable in range(len(self._variables) * self._is_refinable):
            values = dataset.column(variable)
            self._rows[:, variable], finite = values[chosen], values[np.isfinite(values)]
            ranges[variable] = (finite.min(), finite.max()) if len(finite) else 0
        model = self._models[0]
        outline = [(v.key, kind_of(v), v.support, None if v.labels is None else len(v.labels)) for v in self._variables]
        design = [zlib.crc32(part.tobytes()) for part in (dataset.weights, dataset.groups) if part is not None]
        self._fitted_to: dict[str, Any] = {
            "outline": np.frombuffer(json.dumps([outline, self._recipe.n_networks, *design]).encode(), np.uint8),
            "apart": model["apart"],
            "row_checksums": model["row_checksums"],
            "ranges": ranges,
        }

    def _is_of_this_table(self, earlier: Arrays, tolerance: float) -> bool:
        """Whether a stored refinement was fitted to this table, but for edits to this share of the runs of rows."""
        now = self._fitted_to
        if not all(np.array_equal(earlier[name], now[name]) for name in ("outline", "apart")):
            return False
        n_same = np.isin(now["row_checksums"], earlier["row_checksums"]).sum()
        cuts = (now["ranges"] - earlier["ranges"]) * [1, -1]
        is_like = n_same >= (1 - tolerance) * max(len(now["row_checksums"]), len(earlier["row_checksums"]))
        return bool(is_like and (cuts <= _SMALL_CUT * np.diff(now["ranges"])).all())

    @one_blas_thread()
    def fit(self, previous: Arrays | None, plan: Plan, rng: np.random.Generator, monitor: Monitor) -> Arrays:
        """Keep the last refinement if it still holds, and carry on from it if it is a checkpoint."""
        budget, earlier, recipe = FitBudget(plan.seconds, TRAINING_SHARE), self._previous, self._recipe
        if not self._is_refinable:
            return self._fitted_to | {"effort": np.array(1.0)}
        if earlier is not None and earlier["effort"] and self._is_of_this_table(earlier, _FEW_EDITS):
            affordable = budget.seconds / recipe.seconds(len(self._variables))
            if earlier["effort"] == 1 or plan.iterations == 0 or affordable < 2 * earlier["effort"]:
                return earlier

        rng = np.random.default_rng(self._seed)
        codings = self._choose_codings(rng)
        table, groups = TrainingTable(self._rows, codings, rng, monitor.check), _independent_groups(self._models[0])
        held_out = hold_out(len(self._rows), self._units, recipe, rng)

        def prepare(number: int) -> Trainer:
            rows = np.setdiff1d(np.arange(len(self._rows)), held_out[number])
            return Trainer(table, rows, self._weights, groups, recipe, (self._seed, number))

        trainers = list(in_threads(prepare, range(recipe.n_networks)))
        if earlier is not None and not earlier["effort"] and self._is_of_this_table(earlier, 0):
            self._restore(trainers, earlier)
        effort = self._train(trainers, budget, monitor)

        networks = [trainer.network for trainer in trainers]
        committee = Committee(table.encoder, recipe.shape, table.order, groups, networks, np.ones(len(networks)))
        # A network learns a group by heart, however many rows the table has.
        if (recipe.shrinks or self._units is not None) and all(map(len, held_out)):
            shrink_heads(committee, self._rows, self._weights, held_out, rng)
        verdict = self._judge(committee, held_out, codings, monitor)
        outcome = {"effort": np.array(effort)} | {name: np.array(value) for name, value in verdict._asdict().items()}
        return self._fitted_to | outcome | dict(stored.pack(committee) if verdict.keeps_networks else {})

    def _choose_codings(self, rng: np.random.Generator) -> list[Coding]:
        """CrossCat's own, so that the two give densities on one scale; or those of the weighted population."""
        if self._weights is None:
            return read_codings(self._models[0])
        rows = self._rows[resample(self._weights, len(self._rows), rng)]
        return [Coding.learn(variable, values, rng) for variable, values in zip(self._variables, rows.T, strict=True)]

    def _train(self, trainers: Sequence[Trainer], budget: FitBudget, monitor: Monitor) -> float:
        """Train the networks side by side. Returns the share of the recipe's steps that there was time for."""
        n_steps, is_first = self._recipe.n_steps, True
        while (n_done := trainers[0].n_steps_done) < n_steps:
            monitor.check()
            started = time.monotonic()
            list(in_threads(partial(Trainer.train_round, n_steps=n_steps), trainers))
            seconds, n_new = time.monotonic() - started, trainers[0].n_steps_done - n_done
            if is_first:
                # The first round may have waited for the compiler, which says nothing of the others.
                budget.refund(seconds)
                is_first = False
            else:
                n_done_now = n_done + n_new
                n_steps = n_done_now + budget.count_affordable(seconds / n_new, self._recipe.n_steps - n_done_now)
            monitor.fraction = TRAINING_SHARE * min((n_done + n_new) / n_steps, 1)
            monitor.on_iteration(lambda: self._checkpoint(trainers))
        return trainers[0].n_steps_done / self._recipe.n_steps

    def _checkpoint(self, trainers: Sequence[Trainer]) -> Arrays:
        saved = [trainer.checkpoint() for trainer in trainers]
        parts = {f"checkpoint_{name}": np.array([own[name] for own in saved]) for name in saved[0]}
        return (
            self._fitted_to
            | parts
            | {"effort": np.array(0.0), "header": self._models[0]["header"], "seed": np.array(self._seed)}
        )

    def _restore(self, trainers: Sequence[Trainer], saved: Arrays) -> None:
        """Load a checkpoint, if it has the same codings and held-out rows: under others its weights mean nothing."""
        if saved["seed"] == self._seed and np.array_equal(saved["header"], self._models[0]["header"]):
            for number, trainer in enumerate(trainers):
                trainer.restore({name: saved[f"checkpoint_{name}"][number] for name in trainer.checkpoint()})

    def _judge(
        self, committee: Committee, held_out: Sequence[Ints], codings: Sequence[Coding], monitor: Monitor
    ) -> Verdict:
        """Compare each network with some CrossCat models, on the rows that it was not given."""
        # CrossCat follows no weights, and its clusters are the groups over again.
        if self._weights is not None or self._units is not None:
            return Verdict(np.nan, np.nan, True, np.zeros(len(self._variables), bool))
        sample = Dataset(self._variables, lambda j: self._rows[:, j], self._rowids)
        members = NetworkDensity(committee, self._variables).members

        def contest(number: int) -> Contest:
            monitor.check()
            rivals = (self._models[number :: len(members)] or self._models)[:_RIVALS]
            others = sample.take(np.setdiff1d(np.arange(len(self._rows)), held_out[number]))
            plain = load(keep_rows(rivals, others, codings, np.random.default_rng(self._seed)), self._variables)
            return Contest(self._rows[held_out[number]], members[number], plain)

        cuts = find_cuts(committee, self._models, min(len(self._rows), REGRESSED_ROWS))
        may_blend = self._recipe.blends & find_blendable(committee, cuts)
        return judge(list(in_threads(contest, range(len(members)))), codings, bool(cuts.any()), may_blend)


def _independent_groups(model: Arrays) -> Ints:
    """A model's views, merged as far as the pairs that must stay apart allow. The largest are merged first."""
    view_of, groups = model["view_of"], np.full(len(model["view_of"]), -1)
    for view in np.argsort(-np.bincount(view_of), kind="stable"):
        rivals = model["apart"][:, ::-1][view_of[model["apart"]] == view]
        groups[view_of == view] = np.setdiff1d(np.arange(len(rivals) + 1), groups[rivals])[0]
    return groups
