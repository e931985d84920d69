"""What mixtures, classifiers and hidden Markov models share: alternative distributions of the same columns."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.frames import as_pandas, is_frame
from bayesloom.engine.models.core.stack import log, require_possible, stack
from bayesloom.engine.models.core.summaries import NOTHING
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch, Data, Inputs, as_floats, rows_of
from bayesloom.engine.models.data.decoding import label_array
from bayesloom.engine.models.data.encoding import Labels, encode_labels, plain, union
from bayesloom.engine.models.data.reading import label_vector
from bayesloom.engine.models.distributions.base import Distribution
from bayesloom.engine.models.distributions.independent import build, instance
from bayesloom.engine.models.mixtures import seeding
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.training.loop import OPTION_NAMES, Options, Source, tally_all

# An automatic search ends when this many larger sizes have failed to beat the best.
_PATIENCE = 2
_MOST_AUTOMATIC = 30


class Composite(Model):
    """Components are given one by one, or as a pattern that is copied once the data's columns are known.

    Each of the constructor's arguments, the training options too, is an attribute, from which `set_up` makes the rest.
    """

    # The arguments whose attributes come to hold what is learned.
    learned_arguments: ClassVar[tuple[str, ...]] = ("distributions", "names")
    # The argument that gives the size, and the one that gives the rows' labels.
    size_name: ClassVar[str] = "n_components"
    labels_name: ClassVar[str] = "labels"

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
            defaults = vars(Options.of(cls.default_options))
            names = [name for name in defaults if all(name != each.name for each in own)]
            options = [inspect.Parameter(name, last.KEYWORD_ONLY, default=defaults[name]) for name in names]
            constructor.__signature__ = inspect.Signature([*own, *options])

    def configure(self, options: Mapping[str, Any], **arguments: Any) -> None:
        vars(self).update(vars(Options.of(self.default_options, options)), **arguments)
        self._given = {name: arguments[name] for name in self.learned_arguments}
        self.set_up()

    def set_up(self) -> None:
        """Check the arguments, and make the components if they are given one by one."""
        raise NotImplementedError

    def forget(self) -> None:
        """Go back to the arguments as they were given. Attributes that other libraries have set stay."""
        for name in ("width", "columns", "origin", "frozen", "history", "summaries", "comparison"):
            vars(self).pop(name, None)
        vars(self).update(self._given)

    def reset(self) -> None:
        if self._restarts and not self.frozen:
            self.forget()
            self.set_up()

    def fit_once(self, inputs: Inputs) -> Self:
        """For `from_samples`, whose model carries on at later fits."""
        self._restarts = False
        return self.fit_to(inputs, {})

    @property
    def options(self) -> Mapping[str, Any]:
        return {name: getattr(self, name) for name in OPTION_NAMES}

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.learned_arguments}

    # The components

    def set_components(self, distributions: Any, size: Any, names: Any, is_pattern: bool) -> None:
        if isinstance(distributions, Mapping):
            names, distributions = list(distributions), list(distributions.values())
        self.names = [] if names is None else [plain(name) for name in names]
        if len(set(self.names)) < len(self.names):
            raise Error("names must be distinct.")
        self._pattern, self._size, self._is_named = distributions if is_pattern else None, size, names is not None
        self._restarts = is_pattern
        self.distributions = [] if is_pattern else [instance(each) for each in distributions]
        if is_pattern:
            listed = distributions if isinstance(distributions, list | tuple) else [distributions]
            self._pattern_takes_sequences = True in [instance(each).takes_sequences for each in listed]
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

    def add_component(self, name: Any, part: Model) -> None:
        if self.width is not None and part.width not in (None, self.width):
            raise Error(f"The distribution of {name!r} has {part.width} columns, but the others have {self.width}.")
        if None not in (self.columns, part.columns) and self.columns != part.columns and self.width != 1:
            raise Error("The distributions must have the same columns, in the same order.")
        self.width, self.columns = self.width or part.width, self.columns or part.columns
        self.names, self.distributions = [*self.names, name], [*self.distributions, part]

    def _sizes(self) -> list[int]:
        if self._size is None or (isinstance(self._size, str) and self._size == "auto"):
            return [len(self.names)] if self.names else list(range(1, _MOST_AUTOMATIC + 1))
        is_several = isinstance(self._size, Iterable) and not isinstance(self._size, str)
        sizes = sorted({checks.whole(self.size_name, size) for size in (self._size if is_several else [self._size])})
        if not sizes or sizes[0] < len(self.names):
            raise Error(f"{self.size_name} must give a size, no less than the number of names or labels.")
        return sizes

    @property
    def parts(self) -> Sequence[Model]:
        return self.distributions

    def examples(self) -> Sequence[Model]:
        return self.distributions or [self._prototype]

    @property
    def takes_sequences(self) -> bool:
        return self.distributions[0].takes_sequences if self.distributions else self._pattern_takes_sequences

    @property
    def is_fitted(self) -> bool:
        return bool(self.distributions) and super().is_fitted

    def allocate(self, is_label: Sequence[bool]) -> None:
        if self._pattern is not None and self.width is None:
            self._prototype = build(self._pattern, is_label)
        super().allocate(is_label)
        self.distributions = [part if part.width else _allocated(part, is_label) for part in self.distributions]

    def column_labels(self) -> Labels:
        each = [part.column_labels() for part in self.examples()]
        if each.count(each[0]) == len(each):
            return each[0]
        if any(len({labels is None for labels in column}) > 1 for column in zip(*each, strict=True)):
            raise Error("The distributions disagree on which columns hold labels and which hold numbers.")
        return [union(column) for column in zip(*each, strict=True)]

    def adopt(self, labels: Labels) -> None:
        for part in self.examples():
            part.adopt(labels)

    def discrete_columns(self) -> Bools:
        return np.asarray(np.all([part.discrete_columns() for part in self.examples()], axis=0))

    def supports(self, data: Data) -> Bools:
        return np.asarray(np.any([part.supports(data) for part in self.examples()], axis=0))

    def blank_labels(self) -> Sequence[Any]:
        """What stands for an unknown component, as a blank does. NumPy turns -1 into text when it stands among text."""
        return () if -1 in self.names else (-1, "-1")

    def encode_names(self, values: Any) -> Ints:
        """Each label's component, or -1 where it is unknown. New labels are learned if there is a pattern."""
        column = label_vector(values, self.labels_name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.remove_unused_categories()
        found: list[Any] = []
        codes, blanks = encode_labels(column, found, self.labels_name, "learn"), self.blank_labels()
        known = [label for label in found if label not in blanks]
        fresh = [label for label in known if label not in self.names]
        if fresh and not self._is_named and len(known) == len(self.distributions) and self._pattern is None:
            # Components that were given no names take the labels, in their order.
            self.names, self._is_named = known, True
        elif fresh and not self.can_grow():
            advice = " If it marks the rows that have no label, make the model with unlabelled=-1." * (fresh[0] == -1)
            raise Error(unknown(f"component for {self.labels_name}", fresh[0], self.names).message + advice)
        else:
            self.names = self.names + self.in_order(fresh)
        places = [-1 if label in blanks else self.names.index(label) for label in found]
        return np.array([*places, -1], np.intp)[np.fmax(codes, -1).astype(np.intp)]

    def encode_priors(self, values: Any, count: int, kind: str = "rows") -> Floats | None:
        """Before there are components, the priors say how many there are to be."""
        if values is None:
            return None
        if is_frame(values) and set((frame := as_pandas(values)).columns) == set(self.names):
            values = frame[self.names]
        sizes = [len(self.names)] if self.distributions else self._sizes()
        priors = checks.priors_for(values, count, sizes[0] if len(sizes) == 1 else None, kind)
        if not self.distributions:
            self._size = priors.shape[1]
        return priors

    def in_order(self, labels: list[Any]) -> list[Any]:
        """New names, which come sorted or as a Categorical declares them, in the order of their components."""
        return labels

    def can_grow(self) -> bool:
        return not self.distributions

    def named(self, components: Ints) -> Any:
        return label_array(self.names)[components]

    def make_components(self) -> None:
        if not self.distributions:
            size = self._sizes()[0]
            spare = (number for number in range(2 * size) if number not in self.names)
            self.names = self.names + [next(spare) for _ in range(size - len(self.names))]
            self.distributions = [self._prototype.copy() for _ in self.names]

    def start_components(self, batch: Batch, rng: np.random.Generator) -> Floats:
        """Start those with no parameters from labels and priors, or else from k-means, and return their weights."""
        data, weights, labels, _ = batch
        self.make_components()
        if all(part.is_fitted for part in self.distributions):
            return np.ones(len(self.distributions))
        if labels is not None and labels.min() >= 0:
            totals = np.asarray(np.bincount(labels, weights, len(self.names)), np.float64)
            if totals.all() and self._can_start_together(data):
                members = stack(self.distributions)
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
            members = stack(self.distributions)
            members.update(members.statistics(data, members.padded(shares)))
        else:
            for part, own in zip(self.distributions, shares.T, strict=True):
                rows = np.flatnonzero(own)
                part.initialize(Batch(as_floats(data[rows]), own[rows]), rng)
        return masses

    def _can_start_together(self, data: Data) -> bool:
        """Whether one update starts every component, and overwrites no parameters that were given."""
        inner = (model for part in self.distributions for model in part.walk())
        is_plain = all(isinstance(m, Distribution) and m.is_stacked and (m.frozen or not m.is_fitted) for m in inner)
        return is_plain and not any(part.frozen or part.has_latents(data) for part in self.distributions)

    def learn(self, source: Source, options: Options, rng: np.random.Generator) -> None:
        """With several sizes to choose from, keep the one of least BIC."""
        if self.distributions or len(sizes := self._sizes()) == 1:
            return super().learn(source, options, rng)
        scores: list[tuple[float, ...]] = []
        best, best_bic, total = self, np.inf, NOTHING
        n_rows = len(rows_of(source.sample(2 * sizes[-1], np.random.default_rng(0)).data))
        for size in sizes:
            if scores and size > min(total.weight / 2, n_rows):
                break
            model = self.copy()
            model._size = size
            model.learn(source, options, rng)
            total, count = tally_all(model, source, scored=True), model.n_parameters
            bic = count * np.log(total.weight) - 2 * total.log_likelihood
            # A component that sits on tied values has a likelihood without bound, which says nothing of the size.
            is_sound = not any(getattr(part, "is_collapsed", False) for part in model.walk())
            scores.append((size, total.log_likelihood, count, bic, 2 * count - 2 * total.log_likelihood))
            if best is self or (bic < best_bic and is_sound):
                best, best_bic = model, bic
            if len(sizes) == _MOST_AUTOMATIC and size >= len(best.distributions) + _PATIENCE:
                break
        self.become(best)
        self.comparison = pd.DataFrame(scores, columns=["size", "log_likelihood", "n_parameters", "bic", "aic"])
        self.comparison["chosen"] = self.comparison["size"] == len(self.distributions)
        return None

    def start_size(self) -> int:
        count = len(self.distributions) or self._sizes()[0]
        return max(4096, count * max(200, 10 * (self.width or 1)))

    def chunk_size(self, scored: bool) -> int:
        return min(self.examples()[0].chunk_size(scored), max((1 << 18) // max(len(self.distributions), 1), 256))


def _allocated(part: Model, is_label: Sequence[bool]) -> Model:
    """The user's own object if it suits the columns, so that it is the one that training updates."""
    if not getattr(part, "is_repeated", False) and type(built := build(part, is_label)) is not type(part):
        return built
    part.allocate(is_label)
    return part
