"""Ask a messy table what it implies. In a notebook, start with `%load_ext bayesloom`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from bayesloom.engine.connection import Connection as Connection
    from bayesloom.engine.connection import connect as connect
    from bayesloom.engine.errors import Error as Error
    from bayesloom.engine.estimator import CrossCat as CrossCat
    from bayesloom.engine.estimator import CrossCatClassifier as CrossCatClassifier
    from bayesloom.engine.estimator import CrossCatImputer as CrossCatImputer
    from bayesloom.engine.estimator import CrossCatOutlierDetector as CrossCatOutlierDetector
    from bayesloom.engine.estimator import CrossCatRegressor as CrossCatRegressor
    from bayesloom.engine.estimator import synthesize as synthesize
    from bayesloom.engine.inference.pooling import pool as pool
    from bayesloom.engine.models.api import *  # noqa: F403
    from bayesloom.engine.notes import BayesloomWarning as BayesloomWarning
    from bayesloom.engine.store.recovery import recover as recover
    from bayesloom.widgets import charts as charts
    from bayesloom.widgets.charts import distribution_chart as distribution_chart
    from bayesloom.widgets.charts import heatmap as heatmap
    from bayesloom.widgets.charts import network_chart as network_chart
    from bayesloom.widgets.charts import state_path_chart as state_path_chart
    from bayesloom.widgets.charts import transition_chart as transition_chart
    from bayesloom.widgets.export import save_chart as save_chart
    from bayesloom.widgets.workbench import explore as explore

# Each name is imported when it is first used, so that importing the package costs nothing. The other classes are
# listed in `_MODELS_MODULE`.
_MODULE_OF = {
    "Connection": "engine.connection",
    "connect": "engine.connection",
    "recover": "engine.store.recovery",
    "Error": "engine.errors",
    "BayesloomWarning": "engine.notes",
    "CrossCat": "engine.estimator",
    "CrossCatClassifier": "engine.estimator",
    "CrossCatImputer": "engine.estimator",
    "CrossCatOutlierDetector": "engine.estimator",
    "CrossCatRegressor": "engine.estimator",
    "synthesize": "engine.estimator",
    "pool": "engine.inference.pooling",
    "distribution_chart": "widgets.charts",
    "network_chart": "widgets.charts",
    "state_path_chart": "widgets.charts",
    "transition_chart": "widgets.charts",
    "heatmap": "widgets.charts",
    "save_chart": "widgets.export",
    "explore": "widgets.workbench",
}
_MODELS_MODULE = "engine.models.api"


def _import(module: str) -> Any:
    return importlib.import_module(f"bayesloom.{module}")


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return ["charts", *_MODULE_OF, *(name for name in dir(_import(_MODELS_MODULE)) if name[0].isupper())]
    if name == "charts":
        return _import("widgets.charts")
    if name in _MODULE_OF or name[:1].isupper():
        globals()[name] = value = getattr(_import(_MODULE_OF.get(name, _MODELS_MODULE)), name)
        return value
    raise AttributeError(f"module 'bayesloom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "load_ipython_extension"]


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Register `%bql` and the other magics. IPython calls this for `%load_ext bayesloom`.

    Parameters
    ----------
    shell : InteractiveShell
        The shell that is loading the extension.
    """
    from bayesloom.magics.bql import register

    register(shell)
