"""Fitting, storing and loading the models of a generator.

A stored model holds `header` (its codings, as JSON), `model` (as `to_json` writes it), and `fingerprint` (of the
coded table). Sequence models add the `places` and `evidence` of their rows.
"""

import json
import time
import zlib
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.models.data.batches import as_floats
from bayesloom.engine.models.generators.codec import CodedVariable, TableCodec
from bayesloom.engine.models.generators.ensemble import ParametricEnsemble
from bayesloom.engine.models.generators.fitting import CodedTable, family_module
from bayesloom.engine.models.generators.sequence_mixture import SequenceMixture
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.training.loop import Iteration, TrainingOptions
from bayesloom.engine.pool import PooledEnsemble
from bayesloom.engine.protocol import Dataset, Ensemble, Monitor, Plan
from bayesloom.engine.running.threads import PortableLock, one_blas_thread
from bayesloom.engine.variables.variable import Variable


def _text_array(text: str) -> Any:
    return np.frombuffer(text.encode(), np.uint8)


def _unpack(arrays: Arrays) -> Model:
    model = Model.from_json(arrays["model"].tobytes().decode())
    return (
        model.attach_rows(arrays["places"] @ [1, 1j], arrays["evidence"])
        if isinstance(model, SequenceMixture)
        else model
    )


class ModelLearner:
    """Fits the models of one generator to one state of its table."""

    def __init__(self, family: str, dataset: Dataset, options: Mapping[str, Any], seed: int) -> None:
        self._family, variables = family, dataset.variables
        table = np.array([dataset.column(position) for position in range(len(variables))]).T
        is_place = [variable.key in (options.get("sequence"), options.get("order")) for variable in variables]
        table[:, is_place] = np.where(np.isinf(table[:, is_place]), np.nan, table[:, is_place])
        rng = np.random.default_rng(0)
        entries = [CodedVariable.learn(*each, rng) for each in zip(variables, table.T, is_place, strict=True)]
        codec = TableCodec(entries, variables)
        rows, adjustments = codec.encode(table)
        self._adjustment = float(adjustments.sum(where=adjustments > -np.inf)) / max(len(rows), 1)
        header = _text_array(json.dumps([entry.to_json() for entry in entries]))
        self._shared = {"header": header, "fingerprint": np.array(zlib.crc32(rows.data, zlib.crc32(header.data)))}
        self._table = CodedTable(as_floats(rows), codec, options, seed)
        self._lock = PortableLock()
        self._seedless_fit: Arrays | None = None

    def fit(self, previous: Arrays | None, plan: Plan, rng: np.random.Generator, monitor: Monitor) -> Arrays:
        """Fit one model. An iteration trains until convergence, from the previous model if the table is the same."""
        if previous is not None and previous["fingerprint"] != self._shared["fingerprint"]:
            previous = None
        if previous is not None and plan.iterations == 0:
            return previous
        if family_module(self._family).IS_SEEDLESS:
            with self._lock:
                arrays = self._seedless_fit = previous or self._seedless_fit or self._train(None, plan, rng, monitor)
        else:
            arrays = self._train(previous and _unpack(previous), plan, rng, monitor)
        if plan.iterations != 0:
            monitor.on_iteration(lambda: arrays)
        return arrays

    def _train(self, previous: Any, plan: Plan, rng: np.random.Generator, monitor: Monitor) -> Arrays:
        deadline = time.monotonic() + (np.inf if plan.seconds is None else plan.seconds)

        def watch(iteration: Iteration) -> bool:
            monitor.check()
            # EM does not know how far it has to go.
            monitor.fraction += (0.99 - monitor.fraction) / 30
            if not np.isnan(iteration.log_likelihood):
                monitor.trace.append((monitor.fraction, iteration.log_likelihood + self._adjustment))
            return time.monotonic() >= deadline

        monitor.check()
        with one_blas_thread():
            model = family_module(self._family).fit(
                self._table, previous, TrainingOptions(tol=1e-3, progress=watch), rng
            )
        scores = [score for _, score in monitor.trace]
        monitor.trace[:] = [(number / len(scores), score) for number, score in enumerate(scores, 1)]
        arrays = {**self._shared, "model": _text_array(model.to_json())}
        if isinstance(model, SequenceMixture):
            arrays["places"] = np.column_stack([model.keys.real, model.keys.imag])
            arrays["evidence"] = model.log_emissions.astype(np.float32)
        return arrays


def load(models: Sequence[Arrays], variables: Sequence[Variable]) -> Ensemble:
    """Make an ensemble of stored models. Those of different states of a table keep their codings, and are pooled."""
    ensembles = []
    for header, group in groupby(models, lambda arrays: arrays["header"].tobytes()):
        distinct: dict[tuple[bytes, int], Model] = {}
        members = []
        for arrays in group:
            key = arrays["model"].tobytes(), int(arrays["fingerprint"])
            members.append(distinct.get(key) or distinct.setdefault(key, _unpack(arrays)))
        entries = [CodedVariable.from_json(entry, variables) for entry in json.loads(header)]
        ensembles.append(ParametricEnsemble(members, TableCodec(entries, variables)))
    return ensembles[0] if len(ensembles) == 1 else PooledEnsemble(ensembles, [len(each.weights) for each in ensembles])
