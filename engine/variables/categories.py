"""SET CATEGORY MODEL, which names the distribution of one variable within a generator's clusters.

The engine chooses each number's shape from its data, so what a distribution's name fixes is the support.
"""

from dataclasses import replace

import numpy as np

from bayesloom.engine.variables.bounds import bounded_grid
from bayesloom.engine.variables.support import Support
from bayesloom.engine.variables.variable import Variable

_REAL, _POSITIVE, _WHOLE = Support(), Support(low=0.0), Support(low=0.0, step=1.0)

# None stands for labels.
CATEGORY_MODELS: dict[str, Support | None] = {
    "normal": _REAL,
    "gaussian": _REAL,
    "lognormal": _POSITIVE,
    "exponential": _POSITIVE,
    "gamma": _POSITIVE,
    "poisson": _WHOLE,
    "geometric": _WHOLE,
    "beta": Support(0.0, 1.0),
    "vonmises": Support(0.0, 2 * np.pi, wraps=True),
    "normal_trunc": Support(inferred=True),
    "bernoulli": None,
    "categorical": None,
    "crp": None,
}


def with_category_model(variable: Variable, name: str) -> Variable | None:
    """The variable with the named distribution's support; None if it can take values that the distribution cannot."""
    wanted, support = CATEGORY_MODELS[name], variable.support
    if wanted is None:
        return variable if variable.labels is not None and (name != "bernoulli" or len(variable.labels) <= 2) else None
    if variable.labels is not None or support is None:
        return None
    # A truncated normal keeps the variable's own bounds, and a circular one its period.
    if wanted.inferred or (wanted.wraps and support.wraps):
        return variable
    if support.low < wanted.low or (support.high > wanted.high and not wanted.wraps):
        return None
    if wanted.step and not support.has_only_multiples_of(wanted.step):
        return None
    grid = Support(step=support.step, origin=support.origin, calendar=support.calendar)
    return None if wanted.wraps else replace(variable, support=bounded_grid(grid, wanted.low, wanted.high))
