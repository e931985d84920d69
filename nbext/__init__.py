"""Ask a messy table what it implies. In a notebook, start with `%load_ext bayesloom`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from bayesloom.engine.connection import Connection as Connection
    from bayesloom.engine.connection import connect as connect
    from bayesloom.engine.errors import Error as Error
    from bayesloom.engine.estimator import CrossCat as CrossCat
    from bayesloom.widgets.charts.heatmap import heatmap as heatmap
    from bayesloom.widgets.export import save_chart as save_chart

# Each name is imported when it is first used, so that importing the package costs nothing.
_HOMES = {
    "Connection": "engine.connection",
    "connect": "engine.connection",
    "CrossCat": "engine.estimator",
    "Error": "engine.errors",
    "heatmap": "widgets.charts.heatmap",
    "save_chart": "widgets.export",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesloom' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bayesloom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "load_ipython_extension"]


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Called by `%load_ext bayesloom`."""
    from bayesloom.magics.bql import register

    register(shell)
