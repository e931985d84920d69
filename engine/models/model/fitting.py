"""The methods of `Model` that start it, hand it to the training loop, and undo a fit that fails."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from bayesloom.engine.models.core.summaries import add_summaries
from bayesloom.engine.models.data import checks, pomegranate_hints
from bayesloom.engine.models.data.batches import TrainingInputs, blank_columns, require_finite, rows_of
from bayesloom.engine.models.model.base import ModelBase, constructor_parameters
from bayesloom.engine.models.model.encoding import EncodingMethods
from bayesloom.engine.models.training.loop import OPTION_NAMES, TrainingOptions, TrainingSource, tally_all, train
from bayesloom.engine.models.training.routing import choose_source
from bayesloom.engine.models.training.sources import InMemorySource
from bayesloom.engine.notes import warn
from bayesloom.engine.running.threads import limited_to


class FittingMethods(EncodingMethods):
    @property
    def _training_options(self) -> Mapping[str, Any]:
        """The training options that the constructor was given."""
        return {}

    def _fit_inputs(self, inputs: TrainingInputs, options: Mapping[str, Any]) -> Self:
        """Do the work of `fit`. One that fails changes nothing; one that is interrupted keeps its whole iterations."""
        settings = TrainingOptions.merge(self._default_options, self._training_options, options)
        with self._roll_back_on_failure(), limited_to(settings.n_jobs):
            self._reset_for_fit()
            is_new = not self.is_fitted
            source = choose_source(self, inputs, settings)
            self._train_on(source, settings, checks.random_generator(settings.random_state))
        messages = [message for model in self._walk_parts() for message in model._fit_warnings()]
        if is_new and isinstance(source, InMemorySource) and (blank := blank_columns(rows_of(source.batch.data))):
            names = [self.columns[column] for column in blank] if self.columns else blank
            messages.append(f"The columns {names} of X are all blank, so what the model says of them means nothing.")
        for message in dict.fromkeys(messages):
            warn(message, checks.ModelWarning)
        return self

    @classmethod
    def _fit_from_keywords(cls, X: Any, weights: Any, keywords: Mapping[str, Any]) -> Self:
        """Make a model and fit it, given the constructor's arguments and the training options together."""
        own = {name: value for name, value in keywords.items() if name not in OPTION_NAMES}
        for name in own:
            if name not in (declared := constructor_parameters(cls)):
                raise pomegranate_hints.unknown_keyword(name, [*declared, *OPTION_NAMES])
        options = {name: value for name, value in keywords.items() if name in OPTION_NAMES}
        return cls(**own)._fit_inputs(TrainingInputs(X, weights), options)

    def _summarize_inputs(self, inputs: TrainingInputs, options: Mapping[str, Any]) -> Self:
        settings = TrainingOptions.merge(self._default_options, self._training_options, options, {"max_iter": 1})
        source, rng = choose_source(self, inputs, settings), checks.random_generator(settings.random_state)
        with limited_to(settings.n_jobs):
            self._initialize_from(source, rng)
            for tally in source.tallies(self, scored=False):
                self.summaries = add_summaries(self.summaries, tally.summary)
        return self

    def _train_on(self, source: TrainingSource, options: TrainingOptions, rng: np.random.Generator) -> None:
        """Start and train, keeping the best of `n_init` starts."""

        def run(model: Self) -> Self:
            model._initialize_from(source, rng)
            model.history = train(model, source, options)
            return model

        if options.n_init == 1 or self.is_fitted:
            run(self)
        else:
            runs = (run(self.copy()) for _ in range(options.n_init))
            self._take_state_of(max(runs, key=lambda model: tally_all(model, source, True).log_likelihood))

    def _initialize_from(self, source: TrainingSource, rng: np.random.Generator) -> None:
        """Start a model that has no parameters, from a sample of the training data."""
        if not self.is_fitted:
            batch = source.sample(self._initial_sample_size(), rng)
            if not len(batch.data):
                raise checks.InvalidInput(checks.NOTHING_TO_LEARN)
            require_finite(batch.data)
            self._initialize(batch, rng)

    def _initial_sample_size(self) -> int:
        """Say how many rows or steps a start needs."""
        return max(10_000, 10 * len(self.parts) * (self.width or 1)) if self.is_iterative else 1000

    def _reset_for_fit(self) -> None:
        """Forget what a new fit should not build on."""

    @contextmanager
    def _roll_back_on_failure(self) -> Iterator[None]:
        before = [(model, dict(vars(model))) for model in self._walk_parts()]
        try:
            yield
        except Exception:
            for model, state in before:
                model.__dict__ = state
            raise

    def _take_state_of(self, other: ModelBase) -> None:
        vars(self).update(vars(other))

    def copy(self) -> Self:
        """Copy the model, so that training one leaves the other as it is.

        Returns
        -------
        Model
            A deep copy. It shares only the values of training options, such as a `progress` function.
        """
        return copy.deepcopy(self, {id(value): value for value in self._training_options.values()})

    def _copy_for_worker(self) -> Self:
        """Make a copy to send to another process, without the training options, which may not pickle."""
        twin = self.copy()
        vars(twin).update({name: getattr(TrainingOptions, name) for name in self._training_options}, summaries=None)
        return twin
