"""Which generators and models a statement means, with an error that says what to do if there are none."""

from collections.abc import Sequence

from bayesloom.engine.errors import Error
from bayesloom.engine.families import has_views
from bayesloom.engine.store.catalog import Catalog, Generator, Population


def select_generators(catalog: Catalog, population: Population, named: Generator | None = None) -> list[Generator]:
    """The generator named; or else every CrossCat generator that has models, or the only one there is."""
    if named is not None:
        if named.population_id != population.id:
            raise Error(f"Generator {named.name!r} does not model population {population.name!r}.")
        return [named]
    if not (generators := catalog.generators(population)):
        raise Error(f"Population {population.name!r} has no generator. Run CREATE GENERATOR FOR {population.name}.")
    crosscats = [known for known in generators if has_views(known)]
    if not crosscats and len(generators) > 1:
        choices = " or ".join(f"MODELED BY {known.name}" for known in generators)
        raise Error(f"Population {population.name!r} has several generators. Say {choices}.")
    return [known for known in crosscats if catalog.models(known)] or crosscats or generators


def select_models(
    catalog: Catalog, generator: Generator, named: Sequence[int] | None, offset: int | None = None
) -> list[int]:
    """The numbers of the models named, by default all. An error points at `offset` in the statement."""
    models = catalog.models(generator)
    if not models:
        raise Error(
            f"Generator {generator.name!r} has no models. Run INITIALIZE 16 MODELS FOR {generator.name}.", offset
        )
    for number in named or ():
        if number not in models:
            raise Error(f"Generator {generator.name!r} has no model {number}.", offset)
    return list(models) if named is None else sorted(set(named))
