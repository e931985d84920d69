"""Functions from a DataFrame to an ordinary Altair chart, which keeps that DataFrame as `frame`."""

from bayesloom.widgets.charts.basic import bar_chart as bar_chart
from bayesloom.widgets.charts.basic import count_chart as count_chart
from bayesloom.widgets.charts.basic import density as density
from bayesloom.widgets.charts.basic import histogram as histogram
from bayesloom.widgets.charts.basic import interval_chart as interval_chart
from bayesloom.widgets.charts.basic import scatter as scatter
from bayesloom.widgets.charts.checks import check_chart as check_chart
from bayesloom.widgets.charts.clusters import cluster_chart as cluster_chart
from bayesloom.widgets.charts.diagnostics import agreement_chart as agreement_chart
from bayesloom.widgets.charts.diagnostics import diagnostics_chart as diagnostics_chart
from bayesloom.widgets.charts.diagnostics import structure_chart as structure_chart
from bayesloom.widgets.charts.diagnostics import trace_chart as trace_chart
from bayesloom.widgets.charts.distributions import shift_chart as shift_chart
from bayesloom.widgets.charts.findings import drivers_chart as drivers_chart
from bayesloom.widgets.charts.findings import effects_chart as effects_chart
from bayesloom.widgets.charts.findings import segments_chart as segments_chart
from bayesloom.widgets.charts.findings import suspects_chart as suspects_chart
from bayesloom.widgets.charts.heatmap import heatmap as heatmap
from bayesloom.widgets.charts.models import distribution_chart as distribution_chart
from bayesloom.widgets.charts.network import network_chart as network_chart
from bayesloom.widgets.charts.pairs import pair_chart as pair_chart
from bayesloom.widgets.charts.pairs import pairplot as pairplot
from bayesloom.widgets.charts.relations import direct_chart as direct_chart
from bayesloom.widgets.charts.relations import strength_chart as strength_chart
from bayesloom.widgets.charts.sequences import state_path_chart as state_path_chart
from bayesloom.widgets.charts.sequences import transition_chart as transition_chart
