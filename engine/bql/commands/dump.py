"""A population's models as plain data, for %dump_models."""

from typing import Any

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.families import has_views
from bayesloom.engine.variables.dtypes import label_to_json
from bayesloom.engine.variables.variable import Variable
from bayesloom.engine.workspace import Workspace
from bayesloom.engine.workspace.selection import select_generators


def dump_models(workspace: Workspace, name: str) -> dict[str, Any]:
    """Stattypes, labels, partitions and hyperparameters, ready for `json.dump`. Unfitted models are fitted first."""
    catalog = workspace.catalog
    population, models = catalog.population(name), []
    for generator in catalog.generators(population) or select_generators(workspace.catalog, population):
        for number in workspace.refitter.update_models(generator, None) if catalog.models(generator) else ():
            arrays = catalog.read_model(generator, number) or {}
            described = (
                _crosscat(arrays, catalog.variables(population))
                if has_views(generator)
                else {"arrays": {key: array.tolist() for key, array in arrays.items() if array.dtype.kind in "biufU"}}
            )
            iterations = catalog.models(generator)[number].iterations
            heading = {"generator": generator.name, "family": generator.family, "model": number}
            models.append(heading | {"iterations": iterations} | described)
    variables = catalog.variables(population)
    return {
        "population": population.name,
        "stattypes": {variable.name: variable.stattype for variable in variables},
        "labels": {
            variable.name: [
                str(label) if label_to_json(label) is None else label_to_json(label) for label in variable.labels
            ]
            for variable in variables
            if variable.labels is not None
        },
        "models": models,
    }


def _crosscat(arrays: Arrays, variables: list[Variable]) -> dict[str, Any]:
    from bayesloom.engine.crosscat.stored import Stored  # It brings numba with it.

    model, names = Stored(arrays, []), [variable.name for variable in variables]
    return {
        "rowids": model.rowids.tolist(),
        "view_concentration": float(arrays["view_concentration"]),
        "views": [
            {
                "variables": [name for name, home in zip(names, model.view_of, strict=True) if home == view],
                "concentration": concentration,
                "clusters": model.clusters(view, model.rowids).tolist(),
            }
            for view, concentration in enumerate(model.concentrations.tolist())
        ],
        "hyperparameters": dict(zip(names, model.hypers.tolist(), strict=True)),
    }
