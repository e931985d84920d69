"""What `USING family(...)` takes. Variables are recorded by key, so that renaming one changes nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.models.data import checks
from bayesloom.engine.variables.variable import Variable

ArgumentReader = Callable[[str, Any, Sequence[Variable]], Any]
_MOST_COMPONENTS = 1000


def _find_variable(name: str, value: Any, variables: Sequence[Variable]) -> Variable:
    for each in variables:
        if each.name.lower() == str(value).lower():
            return each
    error = unknown("variable", value, [each.name for each in variables])
    raise Error(f"{error.message} If the population ignores that column, give it a stattype to use it for {name}.")


def read_variable(name: str, value: Any, variables: Sequence[Variable]) -> int:
    return _find_variable(name, value, variables).key


def read_label_variable(name: str, value: Any, variables: Sequence[Variable]) -> int:
    if (found := _find_variable(name, value, variables)).labels is None:
        raise Error(f"The {name} must have labels, but {found.name!r} is {found.stattype}. Make it nominal.")
    return found.key


def read_size(name: str, value: Any, variables: Sequence[Variable]) -> int | None:
    """Read a number of components or states. "auto" gives None, which leaves it to be chosen."""
    return None if str(value).lower() == "auto" else checks.whole_number(name, value, 1, _MOST_COMPONENTS)


def read_edges(name: str, value: Any, variables: Sequence[Variable]) -> list[list[int]]:
    if not isinstance(value, list) or any(not isinstance(pair, list) or len(pair) != 2 for pair in value):
        raise Error(f"{name} must list edges, as in [[parent, child], [parent, child]].")
    return [[read_variable(name, end, variables) for end in pair] for pair in value]


def choice_reader(*choices: str) -> ArgumentReader:
    return lambda name, value, _: checks.one_of(name, str(value).lower().replace("_", "-"), choices)


def read_count(name: str, value: Any, variables: Sequence[Variable]) -> int:
    return checks.whole_number(name, value, 0)


def read_positive_number(name: str, value: Any, variables: Sequence[Variable]) -> float:
    return checks.positive_number(name, value)


read_covariance = choice_reader("auto", "full", "diagonal", "spherical")


def configure(
    family: str,
    readers: Mapping[str, ArgumentReader],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    variables: Sequence[Variable],
) -> dict[str, Any]:
    """Read the arguments of `USING family(...)` into the options that the catalog stores."""
    if len(arguments) > len(readers):
        raise Error(f"{family} takes at most these arguments: {', '.join(readers)}.")
    given = dict(zip(readers, arguments, strict=False))
    for name, value in keywords.items():
        # Python's spellings work too.
        name = name.removeprefix("n_").removesuffix("_edges").removesuffix("_type")
        if name not in readers:
            raise unknown(f"argument of {family}", name, readers)
        if name in given:
            raise Error(f"{name} is given twice.")
        given[name] = value
    options = {name: readers[name](name, value, variables) for name, value in given.items()}
    roles = [options[name] for name in ("target", "sequence", "order") if name in options]
    if len(set(roles)) < len(roles):
        raise Error(f"The target, sequence and order of {family} must be different variables.")
    if "target" in readers and "target" not in options:
        candidates = [each.key for each in variables if each.labels is not None and each.key not in roles]
        if len(candidates) != 1:
            raise Error(f"{family} needs the variable whose labels it models, as in {family}(target = species).")
        options["target"] = candidates[0]
    if "order" in readers and "target" not in readers and len(roles) == len(variables):
        raise Error(f"{family} needs a variable to observe, besides the sequence and the order.")
    return options
