"""Any of the models, answering queries about a table's variables."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import Peaks
from bayesloom.engine.models.data.batches import as_floats, chunks_of
from bayesloom.engine.models.distributions.categorical import Categorical
from bayesloom.engine.models.distributions.independent import by_kind
from bayesloom.engine.models.distributions.normal import Normal
from bayesloom.engine.models.generators.coding import Codec
from bayesloom.engine.models.generators.context import Along
from bayesloom.engine.models.generators.predictive import Predictive
from bayesloom.engine.models.mixtures.mixture import GeneralMixtureModel
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.networks.network import BayesianNetwork
from bayesloom.engine.pool import draw_members, log_mean
from bayesloom.engine.protocol import Event, is_within
from bayesloom.engine.running.threads import in_threads
from bayesloom.engine.variables.variable import BLANK

# Ranges on several variables are integrated over this many points in all, and at least the fewest for each row.
_POINTS, _FEWEST_POINTS = 1 << 13, 64
_GIBBS_SWEEPS = 3
_CHUNK = 8192
# The chance of a row that follows no pattern. Normal tails are so thin that one such row would swamp any score.
_SURPRISE = 1e-8


def _background(codec: Codec) -> Model:
    even = {column: Categorical(np.full(len(own), 1 / len(own))) for column, own in enumerate(codec.labels) if own}
    return by_kind(even, len(codec.labels), lambda numbers: Normal(np.zeros(len(numbers)), 1))


class Fitted:
    """Equally weighted models of one coding. A model that is listed twice is computed once."""

    def __init__(self, members: Sequence[Model], codec: Codec) -> None:
        self._members, self._codec = members, codec
        self.weights = np.full(len(members), 1 / len(members))
        distinct = list({id(member): member for member in members}.values())
        shares = [sum(member is each for member in members) / len(members) for each in distinct]
        shares = [*(np.array(shares) * (1 - _SURPRISE)), _SURPRISE]
        self._model = GeneralMixtureModel([*distinct, _background(codec)], shares)

    @cached_property
    def models(self) -> Sequence["Fitted"]:
        return [Fitted([member], self._codec) for member in self._members]

    def _require(self, position: int) -> None:
        if position not in self._codec.codings:
            raise Error(f"The models are older than {self._codec.variables[position].name!r}. Run ANALYZE first.")

    def _log_density(self, rows: Floats) -> Floats:
        def score(part: slice) -> Floats:
            coded, adjustments = self._codec.encode(rows[part])
            return self._model.log_density(as_floats(coded)) + adjustments

        return np.concatenate(list(in_threads(score, chunks_of(rows, self._model.chunk_size(True)))))

    def _predictive(self, rows: Floats, target: int) -> Predictive:
        self._require(target)
        codec, coding = self._codec, self._codec.codings[target]
        coded = codec.encode(rows, without=target)[0]
        masses: Any = np.ones((len(rows), 1))
        peaks: Any = Peaks(*np.empty((3, len(rows), 0)))
        if coding.atoms:
            masses = self._model.conditional(as_floats(coded), codec.symbol_column[target])
            coded[:, codec.symbol_column[target]] = len(coding.atoms)
        if coding.is_number:
            peaks = self._model.conditional(as_floats(coded), codec.number_column[target])
            peaks = peaks._replace(weights=peaks.weights * masses[:, -1:])
        return Predictive(coding, codec.support(target), masses[:, : len(coding.atoms)], peaks)

    def predict_labels(self, rows: Floats, target: int) -> Floats:
        masses, labels = self._predictive(rows, target).given_a_value().masses, self._codec.variables[target].labels
        assert labels is not None
        return np.pad(masses, [(0, 0), (0, len(labels))])[:, : len(labels)]

    def predict_numbers(self, rows: Floats, target: int) -> Predictive:
        return self._predictive(rows, target).given_a_value()

    def _propose(self, rows: Floats, event: Event, uniforms: Floats) -> tuple[Floats, Floats]:
        """Draw each of the event's variables in turn within its region; the weight is the product of their chances."""
        rows, log_weights = rows.copy(), np.zeros(len(rows))
        for position, picks in zip(self._in_order(event), uniforms.T, strict=True):
            region, values = event[position], rows[:, position]
            is_inside = is_within(values, region) & (values != BLANK)
            log_weights[~np.isnan(values) & ~is_inside] = -np.inf
            open_rows = np.flatnonzero(np.isnan(values) & (log_weights > -np.inf))
            for part in (open_rows[start : start + _CHUNK] for start in range(0, len(open_rows), _CHUNK)):
                chances, values[part] = self._predictive(rows[part], position).restrict(region, picks[part])
                log_weights[part] += chances
        return rows, log_weights

    @staticmethod
    def _in_order(event: Event) -> list[int]:
        """Single values first: they leave nothing to chance, and neither does the last variable's probability."""
        return sorted(event, key=lambda position: len(np.unique(event[position])) > 1)

    def _n_points(self, event: Event, n_rows: int) -> int:
        is_exact = sum(len(np.unique(region)) > 1 for region in event.values()) <= 1
        return 1 if is_exact else max(_POINTS >> max(n_rows - 1, 0).bit_length(), _FEWEST_POINTS)

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        totals = self._log_density(rows)
        if event and len(possible := np.flatnonzero(totals > -np.inf)):
            count, uniforms = self._n_points(event, len(possible)), np.full((1, len(event)), 0.5)
            if count > 1:
                from scipy.stats import qmc  # Slow to import, and seldom needed.

                uniforms = qmc.Sobol(len(event), scramble=False).random(count) + 0.5 / count
            for part in np.array_split(possible, len(possible) * count // (8 * _CHUNK) + 1):
                log_weights = self._propose(rows[part].repeat(count, 0), event, np.tile(uniforms, (len(part), 1)))[1]
                totals[part] += log_mean(log_weights.reshape(-1, count), np.full(count, 1 / count))
        return totals

    def _within(self, given: Floats, n_rows: int, event: Event, rng: np.random.Generator) -> Floats:
        """Values of the event's variables. With several ranges, proposals are resampled, and then renewed by Gibbs."""
        count = self._n_points(event, len(given))
        rows = given.repeat(count if count > 1 else n_rows // len(given), 0)
        rows, log_weights = self._propose(rows, event, rng.random((len(rows), len(event))))
        picks = draw_members(log_weights.reshape(-1, count), np.ones(count), n_rows, rng)
        if count == 1:
            return rows
        rows = rows[np.arange(len(given)) * count + picks]
        for position in list(event) * _GIBBS_SWEEPS:
            rows[:, position] = given[:, position]
            rows = self._propose(rows, {position: event[position]}, rng.random((n_rows, 1)))[0]
        return rows

    def sample(
        self,
        n_rows: int,
        rng: np.random.Generator,
        given: Floats | None = None,
        event: Event | None = None,
        targets: Sequence[int] | None = None,
    ) -> Floats:
        codec = self._codec
        targets = range(len(codec.variables)) if targets is None else targets
        given = np.full((1, len(codec.variables)), np.nan) if given is None else given
        drawn = np.empty((len(targets), n_rows)).T
        if not n_rows:
            return drawn
        if np.isneginf(self._log_density(given)).any():
            raise Error("The conditions are impossible: the models give them probability zero.")
        given = self._within(given, n_rows, event, rng) if event else given
        coded = as_floats(codec.encode(given)[0])
        filled = self._model.draw_rows(coded, n_rows, rng) if len(coded) == 1 else self._model.fill(coded, rng)
        for values, target in zip(drawn.T, targets, strict=True):
            self._require(target)
            values[:] = codec.decode(filled, target)
            np.copyto(values, given[:, target], where=~np.isnan(given[:, target]))
        return drawn

    def edges(self) -> pd.DataFrame:
        """The first model's `parent, child, strength` if it is a network, or else its `source, target, probability`."""
        model, codec = self._members[0], self._codec
        if isinstance(model, BayesianNetwork):
            names = {column: codec.variables[j].name for j in codec.codings for column in codec.columns(j)}
            edges = model.edges().assign(parent=lambda e: e.parent.map(names), child=lambda e: e.child.map(names))
            edges = edges[edges.parent != edges.child]
            return edges.groupby(["parent", "child"], as_index=False, sort=False).sum()
        return self._along().edges(codec)

    def state_path(self) -> pd.DataFrame:
        """The first model's `sequence, step, state, probability` for each row that it was fitted to."""
        return self._along().state_path(self._codec)

    def _along(self) -> Along:
        if not isinstance(model := self._members[0], Along):
            raise Error(
                "These models have no such parts: hmm and markov_chain have edges and states, and bayes_net edges."
            )
        return model
