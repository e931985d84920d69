"""CrossCat's views and clusters, with the networks' answers about values."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np

from bayesloom.engine.arrays import Arrays, Bools, Floats, Ints
from bayesloom.engine.crosscat.query.ensemble import load as load_plain
from bayesloom.engine.network.density import NetworkDensity
from bayesloom.engine.network.stored import unpack
from bayesloom.engine.pool import PooledEnsemble, PooledMarginals, SingleModelEnsemble
from bayesloom.engine.protocol import Density, Ensemble, Event, Marginals, Partition
from bayesloom.engine.variables.variable import Variable


class RefinedEnsemble(Ensemble):
    def __init__(self, plain: Ensemble, networks: NetworkDensity, member_of: Sequence[int], is_blended: Bools) -> None:
        """Each plain model goes with one of the networks. Predictions of a blended variable are half the plain ones."""
        self._plain, self._networks, self._member_of, self._is_blended = plain, networks, member_of, is_blended

    @cached_property
    def models(self) -> Sequence["RefinedEnsemble"]:
        """Each answers about values with its network alone."""
        pairs, unblended = zip(self._plain.models, self._member_of, strict=True), np.zeros_like(self._is_blended)
        return [
            RefinedEnsemble(SingleModelEnsemble(plain), self._networks.members[at], [0], unblended)
            for plain, at in pairs
        ]

    @property
    def weights(self) -> Floats:
        return self._plain.weights

    @property
    def distinct(self) -> Sequence[tuple[float, Density]]:
        return [(1.0, self._networks)]

    @property
    def reads_blanks(self) -> bool:
        return True

    @property
    def partition(self) -> Partition | None:
        return self._plain.models[0].partition if len(self._member_of) == 1 else None

    def independent_groups(self, n_variables: int) -> Ints:
        return self._networks.independent_groups(n_variables)

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        return self._networks.log_probability(rows, event)

    def log_conditional(self, rows: Floats, event: Event, given: Floats, condition: Event) -> Floats:
        return self._networks.log_conditional(rows, event, given, condition)

    def sample(
        self,
        n_rows: int,
        rng: np.random.Generator,
        given: Floats | None = None,
        event: Event | None = None,
        targets: Sequence[int] | None = None,
    ) -> Floats:
        return self._networks.sample(n_rows, rng, given, event, targets)

    def surprisals(self, rows: Floats, targets: Sequence[int]) -> Floats:
        return self._networks.surprisals(rows, targets)

    def pairwise_information(self, rows: Floats, variables: Sequence[int]) -> Floats:
        return self._networks.pairwise_information(rows, variables)

    def predict_labels(self, rows: Floats, target: int) -> Floats:
        chances = self._networks.predict_labels(rows, target)
        return (chances + self._plain.predict_labels(rows, target)) / 2 if self._is_blended[target] else chances

    def predict_numbers(self, rows: Floats, target: int) -> Marginals:
        marginals = self._networks.predict_numbers(rows, target)
        if not self._is_blended[target]:
            return marginals
        return PooledMarginals([marginals, self._plain.predict_numbers(rows, target)], np.full(2, 0.5))


def load(models: Mapping[int, Arrays], variables: Sequence[Variable], refinement: Arrays) -> Ensemble:
    """Pair stored models with their networks. One that keeps other variables apart than they do answers by itself."""

    def is_refined(number: int) -> bool:
        return "weights" in refinement and np.array_equal(models[number]["apart"], refinement["apart"])

    ensembles = []
    for refined, run in groupby(models, is_refined):
        numbers = list(run)
        ensemble = load_plain([models[number] for number in numbers], variables)
        if refined:
            chosen = [number % len(refinement["weights"]) for number in numbers]
            shares = {network: count / len(chosen) for network, count in Counter(chosen).items()}
            networks = NetworkDensity(unpack(refinement, shares), variables)
            ensemble = RefinedEnsemble(
                ensemble, networks, [list(shares).index(at) for at in chosen], refinement["is_blended"]
            )
        ensembles.append(ensemble)
    return ensembles[0] if len(ensembles) == 1 else PooledEnsemble(ensembles, [len(each.weights) for each in ensembles])
