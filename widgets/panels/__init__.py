"""The workbench's panels. Each also works alone: `DependencePanel(frame)` in a cell displays it."""

from bayesloom.widgets.panels.analyze import AnalyzePanel
from bayesloom.widgets.panels.blanks import BlanksPanel
from bayesloom.widgets.panels.clusters import ClustersPanel
from bayesloom.widgets.panels.compare import ComparePanel
from bayesloom.widgets.panels.data import DataPanel
from bayesloom.widgets.panels.dependence import DependencePanel
from bayesloom.widgets.panels.similar import SimilarPanel
from bayesloom.widgets.panels.unusual import UnusualPanel
from bayesloom.widgets.panels.what_if import WhatIfPanel

__all__ = [
    "AnalyzePanel",
    "BlanksPanel",
    "ClustersPanel",
    "ComparePanel",
    "DataPanel",
    "DependencePanel",
    "SimilarPanel",
    "UnusualPanel",
    "WhatIfPanel",
]
