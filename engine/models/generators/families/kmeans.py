"""k-means on the numbers in standard units; each cluster then gets its own spreads and label frequencies."""

import numpy as np

from bayesloom.engine.errors import Error
from bayesloom.engine.models.data.batches import as_floats
from bayesloom.engine.models.generators import arguments
from bayesloom.engine.models.generators.fitting import CodedTable
from bayesloom.engine.models.mixtures.kmeans import KMeans
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.training.loop import TrainingOptions

ARGUMENTS = {"clusters": arguments.read_size}
LISTINGS = frozenset[str]()
IS_SEEDLESS = False


def fit(table: CodedTable, previous: Model | None, options: TrainingOptions, rng: np.random.Generator) -> Model:
    if not table.codec.number_column:
        raise Error("kmeans needs a numeric variable. For labels alone, use mixture.")
    if previous is not None:
        return previous
    numbers = as_floats(table.take(list(table.codec.number_column.values())))
    clusters = table.make_with_size(KMeans, "clusters", numbers, options)
    assert isinstance(clusters, KMeans)
    table.train(clusters, numbers, options, rng)
    parts = [table.make_pattern(table.all_columns, "diagonal") for _ in clusters.names]
    return table.fit_classifier(parts, table.rows, clusters._nearest_centres(numbers), options, rng)
