"""The columns that say how a population's rows were sampled."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from bayesloom.engine.protocol import Dataset
from bayesloom.engine.variables.design import as_groups, as_weights


class DesignColumns(NamedTuple):
    weights: str | None = None
    groups: str | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name in dict.fromkeys(self) if name is not None]

    def renamed(self, old: str, new: str) -> "DesignColumns":
        return DesignColumns(*(new if name == old else name for name in self))

    def attach_to(self, dataset: Dataset, read: "Callable[[str], pd.Series[Any]]") -> Dataset:
        """The dataset with its rows' weights and groups. `read` gives a column's cells in the dataset's rows."""
        weights = None if self.weights is None else as_weights(read(self.weights), f"Column {self.weights!r}")
        groups = None if self.groups is None else as_groups(read(self.groups), f"Column {self.groups!r}")
        return replace(dataset, weights=weights, groups=groups)


NO_DESIGN = DesignColumns()
