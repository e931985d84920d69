"""Functions from a DataFrame to an ordinary Altair chart, which keeps that DataFrame as `frame`."""

from bayesloom.widgets.charts.basic import bar_chart, count_chart, density, histogram, scatter
from bayesloom.widgets.charts.clusters import cluster_chart
from bayesloom.widgets.charts.comparisons import interval_chart, pair_chart, pairplot, shift_chart
from bayesloom.widgets.charts.diagnostics import agreement_chart, diagnostics_chart, structure_chart, trace_chart
from bayesloom.widgets.charts.graphs import network_chart, state_path_chart, transition_chart
from bayesloom.widgets.charts.heatmap import heatmap

__all__ = [
    "agreement_chart",
    "bar_chart",
    "cluster_chart",
    "count_chart",
    "density",
    "diagnostics_chart",
    "heatmap",
    "histogram",
    "interval_chart",
    "network_chart",
    "pair_chart",
    "pairplot",
    "scatter",
    "shift_chart",
    "state_path_chart",
    "structure_chart",
    "trace_chart",
    "transition_chart",
]
