"""Any of the models, answering queries about a table's variables."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.encoding.events import draw_event, log_expectation
from bayesloom.engine.encoding.predictive import Peaks, Predictive
from bayesloom.engine.errors import Error, Impossible
from bayesloom.engine.models.data.batches import as_floats, split_into_chunks
from bayesloom.engine.models.distributions.categorical import Categorical
from bayesloom.engine.models.distributions.independent import combine_labels_and_numbers
from bayesloom.engine.models.distributions.normal import Normal
from bayesloom.engine.models.generators.codec import TableCodec, model_atoms
from bayesloom.engine.models.generators.sequence_mixture import SequenceMixture
from bayesloom.engine.models.mixtures.mixture import GeneralMixtureModel
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.networks.network import BayesianNetwork
from bayesloom.engine.protocol import Ensemble, Event
from bayesloom.engine.running.threads import in_threads

# The chance of a row that follows no pattern. Normal tails are so thin that one such row would swamp any score.
_BACKGROUND_WEIGHT = 1e-8


def _background(codec: TableCodec) -> Model:
    even = {column: Categorical(np.full(len(own), 1 / len(own))) for column, own in enumerate(codec.labels) if own}
    return combine_labels_and_numbers(even, len(codec.labels), lambda numbers: Normal(np.zeros(len(numbers)), 1))


class ParametricEnsemble(Ensemble):
    """Equally weighted models of one coding. A model that is listed twice is computed once."""

    def __init__(self, members: Sequence[Model], codec: TableCodec) -> None:
        self._members, self._codec = members, codec
        distinct = list({id(member): member for member in members}.values())
        shares = [sum(member is each for member in members) / len(members) for each in distinct]
        shares = [*(np.array(shares) * (1 - _BACKGROUND_WEIGHT)), _BACKGROUND_WEIGHT]
        self._model = GeneralMixtureModel([*distinct, _background(codec)], shares)

    @property
    def weights(self) -> Floats:
        return np.full(len(self._members), 1 / len(self._members))

    @cached_property
    def models(self) -> Sequence["ParametricEnsemble"]:
        return [ParametricEnsemble([member], self._codec) for member in self._members]

    def _require(self, position: int) -> None:
        if position not in self._codec.codings:
            raise Error(f"The models are older than {self._codec.variables[position].name!r}. Run ANALYZE first.")

    def _log_density(self, rows: Floats) -> Floats:
        def score(part: slice) -> Floats:
            coded, adjustments = self._codec.encode(rows[part])
            return self._model.log_density(as_floats(coded)) + adjustments

        return np.concatenate(list(in_threads(score, split_into_chunks(rows, self._model._chunk_size(True)))))

    def surprisals(self, rows: Floats, targets: Sequence[int]) -> Floats:
        if len(self._members) == 1:
            return super().surprisals(rows, targets)
        return np.asarray(np.mean([model.surprisals(rows, targets) for model in self.models], axis=0))

    def _predictive(self, rows: Floats, target: int) -> Predictive:
        self._require(target)
        codec, coding = self._codec, self._codec.codings[target]
        coded = codec.encode(rows, without=target)[0]
        masses: Any = np.ones((len(rows), 1))
        peaks = None
        if coding.rest:
            masses = self._model.conditional(as_floats(coded), codec.symbol_column[target])
            coded[:, codec.symbol_column[target]] = coding.rest
        if coding.warp is not None:
            weights, means, deviations = self._model.conditional(as_floats(coded), codec.number_column[target])
            peaks = Peaks(weights * masses[:, -1:], means, deviations)
        return Predictive(coding, masses[:, : coding.rest], peaks, model_atoms(coding))

    def predict_labels(self, rows: Floats, target: int) -> Floats:
        masses, labels = self._predictive(rows, target).given_a_value().masses, self._codec.variables[target].labels
        assert labels is not None
        return np.pad(masses, [(0, 0), (0, len(labels))])[:, : len(labels)]

    def predict_numbers(self, rows: Floats, target: int) -> Predictive:
        return self._predictive(rows, target).given_a_value()

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        totals = self._log_density(rows)
        if event and (is_possible := totals > -np.inf).any():
            totals[is_possible] += log_expectation(self._predictive, rows[is_possible], event)
        return totals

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
            raise Impossible
        given = draw_event(self._predictive, given, n_rows, event, rng) if event else given
        coded = as_floats(codec.encode(given)[0])
        filled = self._model.draw_rows(coded, n_rows, rng) if len(coded) == 1 else self._model.fill(coded, rng)
        for values, target in zip(drawn.T, targets, strict=True):
            self._require(target)
            values[:] = codec.decode(filled, target)
            np.copyto(values, given[:, target], where=~np.isnan(given[:, target]))
        return drawn

    def listing(self, name: str) -> pd.DataFrame:
        """Of the first model: a network's `parent, child, strength`; a chain's `source, target, probability`; or as its
        states, the `sequence, step, state, probability` of each row that it was fitted to.
        """
        model, codec = self._members[0], self._codec
        if isinstance(model, SequenceMixture):
            return model.edges(codec) if name == "edges" else model.state_path(codec)
        assert isinstance(model, BayesianNetwork)
        names = {column: codec.variables[j].name for j in codec.codings for column in codec.columns(j)}
        edges = model.edges().assign(parent=lambda e: e.parent.map(names), child=lambda e: e.child.map(names))
        edges = edges[edges.parent != edges.child]
        return edges.groupby(["parent", "child"], as_index=False, sort=False).sum()
