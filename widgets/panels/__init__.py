"""The workbench's panels: every `Panel` in this folder. Each also works alone, as in `DependencePanel(frame)`."""

import importlib
import pkgutil

from bayesloom.widgets.panels.base import Panel

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

# By title, in the order of their tabs.
PANELS = {panel.title: panel for panel in sorted(Panel.__subclasses__(), key=lambda panel: panel.place)}
