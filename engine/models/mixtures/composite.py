"""What mixtures, classifiers and hidden Markov models share: alternative distributions of the same columns."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.frames import as_pandas, is_frame
from bayesloom.engine.models.core.likelihoods import log, require_possible
from bayesloom.engine.models.core.stack import stack_models
from bayesloom.engine.models.core.summaries import EMPTY_TALLY
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import EncodedData, TrainingBatch, TrainingInputs, as_floats, rows_of
from bayesloom.engine.models.data.decoding import label_array
from bayesloom.engine.models.data.encoding import ColumnLabels, as_python_value, encode_labels, merge_labels
from bayesloom.engine.models.data.reading import label_vector
from bayesloom.engine.models.distributions.base import Distribution
from bayesloom.engine.models.distributions.independent import as_model, build_from_pattern
from bayesloom.engine.models.mixtures import seeding
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.training.loop import OPTION_NAMES, TrainingOptions, TrainingSource, tally_all

# An automatic search ends when this many larger sizes have failed to beat the best.
_PATIENCE = 2
_MOST_AUTOMATIC = 30


class CompositeModel(Model):
    """A model with components, which are given one by one, or as a pattern to copy once the columns are known.

    Each of the constructor's arguments, the training options too, is an attribute, from which `_build_from_arguments`
    makes the rest.
    """

    # The arguments whose attributes come to hold what is learned.
    _learned_arguments: ClassVar[tuple[str, ...]] = ("distributions", "names")
    # The argument that gives the size, and the one that gives the rows' labels.
    _size_argument: ClassVar[str] = "n_components"
    _labels_argument: ClassVar[str] = "labels"

    distributions: list[Model]
    # What `predict` calls each component.
    names: list[Any]
    # After a size was chosen automatically, how each one scored.
    comparison: pd.DataFrame | None = None
    # Like scikit-learn's estimators, one that was given no parameters starts afresh at each fit.
    _restarts = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Spell out `**options` in the signature, which is where scikit-learn and editors look for parameters."""
        super().__init_subclass__(**keywords)
        constructor: Any = cls.__init__
        *own, last = inspect.signature(constructor).parameters.values()
        if "__init__" in vars(cls) and last.kind is last.VAR_KEYWORD:
            defaults = vars(TrainingOptions.merge(cls._default_options))
            names = [name for name in defaults if all(name != each.name for each in own)]
            options = [inspect.Parameter(name, last.KEYWORD_ONLY, default=defaults[name]) for name in names]
            constructor.__signature__ = inspect.Signature([*own, *options])

    def _store_arguments(self, options: Mapping[str, Any], **arguments: Any) -> None:
        """Do a constructor's work: keep the arguments and options as attributes, and build from them."""
        vars(self).update(vars(TrainingOptions.merge(self._default_options, options)), **arguments)
        self._given = {name: arguments[name] for name in self._learned_arguments}
        self._build_from_arguments()

    def _build_from_arguments(self) -> None:
        """Check the arguments, and make the components if they are given one by one."""
        raise NotImplementedError

    def _restore_arguments(self) -> None:
        """Go back to the arguments as they were given. Attributes that other libraries have set stay."""
        for name in ("width", "columns", "origin", "frozen", "history", "summaries", "comparison"):
            vars(self).pop(name, None)
        vars(self).update(self._given)

    def _reset_for_fit(self) -> None:
        if self._restarts and not self.frozen:
            self._restore_arguments()
            self._build_from_arguments()

    def _fit_without_restarts(self, inputs: TrainingInputs) -> Self:
        """Fit for `from_samples`, whose model carries on from its parameters at later fits."""
        self._restarts = False
        return self._fit_inputs(inputs, {})

    @property
    def _training_options(self) -> Mapping[str, Any]:
        return {name: getattr(self, name) for name in OPTION_NAMES}

    def _constructor_arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._learned_arguments}

    # The components

    def _set_components(self, distributions: Any, size: Any, names: Any, is_pattern: bool) -> None:
        if isinstance(distributions, Mapping):
            names, distributions = list(distributions), list(distributions.values())
        self.names = [] if names is None else [as_python_value(name) for name in names]
        if len(set(self.names)) < len(self.names):
            raise Error("names must be distinct.")
        self._pattern, self._size, self._is_named = distributions if is_pattern else None, size, names is not None
        self._restarts = is_pattern
        self.distributions = [] if is_pattern else [as_model(each) for each in distributions]
        if is_pattern:
            listed = distributions if isinstance(distributions, list | tuple) else [distributions]
            self._pattern_takes_sequences = True in [as_model(each).takes_sequences for each in listed]
            if isinstance(distributions, Model) and distributions.columns:
                self.columns = distributions.columns
            self._sizes()
            return
        widths = {part.width for part in self.distributions} - {None}
        if not self.distributions or len(widths) > 1 or len({part.takes_sequences for part in self.parts}) > 1:
            raise Error("distributions must hold at least one model, and all must be of the same columns.")
        self.names = self.names or list(range(len(self.distributions)))
        if len(self.names) != len(self.distributions):
            raise Error(f"There are {len(self.names)} names for {len(self.distributions)} distributions.")
        self.width = widths.pop() if widths else None
        named = [part.columns for part in self.distributions if part.columns is not None]
        if any(columns != named[0] for columns in named) and self.width != 1:
            raise Error("The distributions must have the same columns, in the same order.")
        self.columns = named[0] if named and all(columns == named[0] for columns in named) else None

    def _add_component(self, name: Any, part: Model) -> None:
        if self.width is not None and part.width not in (None, self.width):
            raise Error(f"The distribution of {name!r} has {part.width} columns, but the others have {self.width}.")
        if None not in (self.columns, part.columns) and self.columns != part.columns and self.width != 1:
            raise Error("The distributions must have the same columns, in the same order.")
        self.width, self.columns = self.width or part.width, self.columns or part.columns
        self.names, self.distributions = [*self.names, name], [*self.distributions, part]

    def _sizes(self) -> list[int]:
        """List the numbers of components to try, in rising order."""
        if self._size is None or (isinstance(self._size, str) and self._size == "auto"):
            return [len(self.names)] if self.names else list(range(1, _MOST_AUTOMATIC + 1))
        is_several = isinstance(self._size, Iterable) and not isinstance(self._size, str)
        sizes = sorted(
            {checks.whole_number(self._size_argument, size) for size in (self._size if is_several else [self._size])}
        )
        if not sizes or sizes[0] < len(self.names):
            raise Error(f"{self._size_argument} must give a size, no less than the number of names or labels.")
        return sizes

    @property
    def parts(self) -> Sequence[Model]:
        return self.distributions

    def _row_distributions(self) -> Sequence[Model]:
        return self.distributions or [self._prototype]

    @property
    def takes_sequences(self) -> bool:
        return self.distributions[0].takes_sequences if self.distributions else self._pattern_takes_sequences

    @property
    def is_fitted(self) -> bool:
        return bool(self.distributions) and super().is_fitted

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        if self._pattern is not None and self.width is None:
            self._prototype = build_from_pattern(self._pattern, is_label)
        super()._init_columns(is_label)
        self.distributions = [part if part.width else _adapt_to_columns(part, is_label) for part in self.distributions]

    def column_labels(self) -> ColumnLabels:
        each = [part.column_labels() for part in self._row_distributions()]
        if each.count(each[0]) == len(each):
            return each[0]
        if any(len({labels is None for labels in column}) > 1 for column in zip(*each, strict=True)):
            raise Error("The distributions disagree on which columns hold labels and which hold numbers.")
        return [merge_labels(column) for column in zip(*each, strict=True)]

    def set_column_labels(self, labels: ColumnLabels) -> None:
        for part in self._row_distributions():
            part.set_column_labels(labels)

    def discrete_columns(self) -> Bools:
        return np.asarray(np.all([part.discrete_columns() for part in self._row_distributions()], axis=0))

    def supports(self, data: EncodedData) -> Bools:
        return np.asarray(np.any([part.supports(data) for part in self._row_distributions()], axis=0))

    def _unlabelled_markers(self) -> Sequence[Any]:
        """List the labels that mean an unknown component. NumPy turns -1 into text when it stands among text."""
        return () if -1 in self.names else (-1, "-1")

    def _encode_names(self, values: Any) -> Ints:
        """Find each label's component, or -1 where it is unknown. New labels are learned if there is a pattern."""
        column = label_vector(values, self._labels_argument)
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.remove_unused_categories()
        found: list[Any] = []
        codes, blanks = encode_labels(column, found, self._labels_argument, "learn"), self._unlabelled_markers()
        known = [label for label in found if label not in blanks]
        fresh = [label for label in known if label not in self.names]
        if fresh and not self._is_named and len(known) == len(self.distributions) and self._pattern is None:
            # Components that were given no names take the labels, in their order.
            self.names, self._is_named = known, True
        elif fresh and not self._can_add_components():
            advice = " If it marks the rows that have no label, make the model with unlabelled=-1." * (fresh[0] == -1)
            raise Error(unknown(f"component for {self._labels_argument}", fresh[0], self.names).message + advice)
        else:
            self.names = self.names + self._order_new_names(fresh)
        places = [-1 if label in blanks else self.names.index(label) for label in found]
        return np.array([*places, -1], np.intp)[np.fmax(codes, -1).astype(np.intp)]

    def _encode_priors(self, values: Any, count: int, kind: str = "rows") -> Floats | None:
        """Check the priors, as an array. Before there are components, they say how many there are to be."""
        if values is None:
            return None
        if is_frame(values) and set((frame := as_pandas(values)).columns) == set(self.names):
            values = frame[self.names]
        sizes = [len(self.names)] if self.distributions else self._sizes()
        priors = checks.priors_for(values, count, sizes[0] if len(sizes) == 1 else None, kind)
        if not self.distributions:
            self._size = priors.shape[1]
        return priors

    def _order_new_names(self, labels: list[Any]) -> list[Any]:
        """Put new names, which come sorted or as a pandas Categorical declares them, in their components' order."""
        return labels

    def _can_add_components(self) -> bool:
        return not self.distributions

    def _names_of(self, components: Ints) -> Any:
        return label_array(self.names)[components]

    def _make_components(self) -> None:
        if not self.distributions:
            size = self._sizes()[0]
            spare = (number for number in range(2 * size) if number not in self.names)
            self.names = self.names + [next(spare) for _ in range(size - len(self.names))]
            self.distributions = [self._prototype.copy() for _ in self.names]

    def _initialize_components(self, batch: TrainingBatch, rng: np.random.Generator) -> Floats:
        """Start those with no parameters from labels and priors, or else from k-means, and return their weights."""
        data, weights, labels, _ = batch
        self._make_components()
        if all(part.is_fitted for part in self.distributions):
            return np.ones(len(self.distributions))
        if labels is not None and labels.min() >= 0:
            totals = np.asarray(np.bincount(labels, weights, len(self.names)), np.float64)
            if totals.all() and self._can_start_together(data):
                members = stack_models(self.distributions)
                members.update(members.labelled_statistics(data, labels, weights))
                return totals
        is_inside = np.column_stack([part.supports(data) for part in self.distributions])
        require_possible(log(is_inside.any(1)))
        shares = seeding.starting_shares(self.distributions, batch, rng) * weights[:, None]
        masses: Floats = shares.sum(0) + 1e-3 * weights.mean()
        shares *= is_inside
        for position in np.flatnonzero(~shares.any(0)):
            shares[:, position] = weights * is_inside[:, position]
            if not shares[:, position].any():
                kind = type(self.distributions[position]).__name__
                raise Error(f"No row of X lies in the support of the {kind} in distributions.")
        if self._can_start_together(data):
            members = stack_models(self.distributions)
            members.update(members.statistics(data, members.padded(shares)))
        else:
            for part, own in zip(self.distributions, shares.T, strict=True):
                rows = np.flatnonzero(own)
                part._initialize(TrainingBatch(as_floats(data[rows]), own[rows]), rng)
        return masses

    def _can_start_together(self, data: EncodedData) -> bool:
        """Whether one update starts every component, and overwrites no parameters that were given."""
        inner = (model for part in self.distributions for model in part._walk_parts())
        is_plain = all(
            isinstance(m, Distribution) and m._has_own_stack and (m.frozen or not m.is_fitted) for m in inner
        )
        return is_plain and not any(part.frozen or part._has_latents(data) for part in self.distributions)

    def _train_on(self, source: TrainingSource, options: TrainingOptions, rng: np.random.Generator) -> None:
        """Start and train. With several sizes to choose from, keep the one of least BIC."""
        if self.distributions or len(sizes := self._sizes()) == 1:
            return super()._train_on(source, options, rng)
        scores: list[tuple[float, ...]] = []
        best, best_bic, total = self, np.inf, EMPTY_TALLY
        n_rows = len(rows_of(source.sample(2 * sizes[-1], np.random.default_rng(0)).data))
        for size in sizes:
            if scores and size > min(total.weight / 2, n_rows):
                break
            model = self.copy()
            model._size = size
            model._train_on(source, options, rng)
            total, count = tally_all(model, source, scored=True), model.n_parameters
            bic = count * np.log(total.weight) - 2 * total.log_likelihood
            # A component that sits on tied values has a likelihood without bound, which says nothing of the size.
            is_sound = not any(getattr(part, "_is_collapsed", False) for part in model._walk_parts())
            scores.append((size, total.log_likelihood, count, bic, 2 * count - 2 * total.log_likelihood))
            if best is self or (bic < best_bic and is_sound):
                best, best_bic = model, bic
            if len(sizes) == _MOST_AUTOMATIC and size >= len(best.distributions) + _PATIENCE:
                break
        self._take_state_of(best)
        self.comparison = pd.DataFrame(scores, columns=["size", "log_likelihood", "n_parameters", "bic", "aic"])
        self.comparison["chosen"] = self.comparison["size"] == len(self.distributions)
        return None

    def _initial_sample_size(self) -> int:
        count = len(self.distributions) or self._sizes()[0]
        return max(4096, count * max(200, 10 * (self.width or 1)))

    def _chunk_size(self, scored: bool) -> int:
        return min(
            self._row_distributions()[0]._chunk_size(scored), max((1 << 18) // max(len(self.distributions), 1), 256)
        )


def _adapt_to_columns(part: Model, is_label: Sequence[bool]) -> Model:
    """Shape a component for these columns. If the user's own object suits them it is kept, so training updates it."""
    if not getattr(part, "_is_repeated_per_column", False) and type(
        built := build_from_pattern(part, is_label)
    ) is not type(part):
        return built
    part._init_columns(is_label)
    return part
