"""A directed network, drawn in rows with parents above their children."""

import graphlib
import itertools
from collections import defaultdict
from collections.abc import Hashable

import altair as alt
import numpy as np
import pandas as pd
from scipy import optimize

from bayesloom.engine.errors import Error
from bayesloom.widgets.charts.base import BLUE, GREY, LayerChart, heading, marks, plot_command, tip

# In pixels.
_ROW_ROOM, _BOX_HEIGHT, _LETTER, _WIDEST_BOX, _GAP, _ARROW = 62, 22, 7.5, 170, 14, 8
_SWEEPS = 8
# An edge's stops, from parent to child. Those in between are (parent, child, row), and keep it clear of the boxes.
Route = list[Hashable]


@plot_command("network")
def network_chart(frame: pd.DataFrame, title: str = "") -> LayerChart:
    """Draw a directed network that has no cycle, with parents above their children.

    Parameters
    ----------
    frame : DataFrame
        By position: a parent and a child for each edge, as from `model.edges()`. A blank parent adds the child alone.
    title : str, optional
        Shown above the chart.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    if frame.shape[1] < 2 or frame.iloc[:, :2].isna().all(axis=None):
        raise Error("A network chart needs rows that start with a parent and a child.")
    pairs = frame.iloc[:, :2].map(str, na_action="ignore")
    names = list(pairs.set_axis([0, 1], axis=1).melt()["value"].dropna().unique())
    edges = list(pairs.dropna().drop_duplicates().itertuples(index=False, name=None))
    rows = _assign_rows(names, edges)
    routes: list[Route] = []
    for parent, child in edges:
        bends = {(parent, child, row): row for row in range(rows[parent] + 1, rows[child])}
        routes.append([parent, *bends, child])
        rows.update(bends.items())
    widths: dict[Hashable, float] = {name: min(_LETTER * len(name) + 16, _WIDEST_BOX) for name in names}
    places = _assign_x(rows, routes, widths)

    boxes = pd.DataFrame([(name, places[name], rows[name] * _ROW_ROOM) for name in names], columns=["name", "x", "y"])
    boxes = boxes.assign(y=boxes["y"] + _BOX_HEIGHT / 2, width=list(widths.values()))
    lines = _edge_points(routes, rows, places, widths)
    at = [alt.X("x:Q", scale=None, axis=None), alt.Y("y:Q", scale=None, axis=None)]
    edge_tips, name_tip = [tip("parent:N", "parent"), tip("child:N", "child")], tip("name:N", "variable")
    layers = [
        marks(lines, "line", color=GREY, strokeWidth=1.2, interpolate="basis", orient="horizontal").encode(
            *at, detail=["parent:N", "child:N"], tooltip=edge_tips
        ),
        marks(lines.groupby(["parent", "child"]).tail(1), "point", shape="triangle-down", filled=True, size=60).encode(
            *at, alt.ColorValue(GREY), alt.OpacityValue(1), tooltip=edge_tips
        ),
        marks(boxes, "rect", color=BLUE, cornerRadius=6, width={"expr": "datum.width"}, height=_BOX_HEIGHT).encode(
            *at, tooltip=name_tip
        ),
        marks(boxes, "text", color="white", fontSize=11, limit=_WIDEST_BOX - 10).encode(
            *at, text="name:N", tooltip=name_tip
        ),
    ]
    width, height = max(places.values()) + _GAP, boxes["y"].max() + _BOX_HEIGHT / 2
    return LayerChart(layer=layers, title=heading(title), width=width, height=height).with_frame(frame)


def _assign_rows(names: list[str], edges: list[tuple[str, str]]) -> dict[Hashable, int]:
    """Each node is one row below its lowest parent; one with no parent is just above its highest child."""
    parents = {name: [parent for parent, child in edges if child == name] for name in names}
    rows: dict[Hashable, int] = {}
    try:
        for name in graphlib.TopologicalSorter(parents).static_order():
            rows[name] = 1 + max((rows[parent] for parent in parents[name]), default=-1)
    except graphlib.CycleError as error:
        raise Error(f"A network cannot have a cycle, such as {' to '.join(error.args[1])}.") from None
    for name in names:
        if not parents[name]:
            rows[name] = min((rows[child] for parent, child in edges if parent == name), default=1) - 1
    return rows


def _assign_x(rows: dict[Hashable, int], routes: list[Route], widths: dict[Hashable, float]) -> dict[Hashable, float]:
    """Each stop's x. Sweeps go down and up, and move each as near to its neighbours as its row has room for."""
    above, below, members = defaultdict(list), defaultdict(list), defaultdict(list)
    for upper, lower in itertools.chain.from_iterable(map(itertools.pairwise, routes)):
        below[upper].append(lower)
        above[lower].append(upper)
    for stop, row in rows.items():
        members[row].append(stop)
    places = dict.fromkeys(rows, 0.0)
    for sweep in range(_SWEEPS + 1):
        first, second = (below, above) if sweep % 2 else (above, below)
        for row in sorted(members, reverse=sweep % 2 == 1):
            wanted = {}
            for stop in members[row]:
                # The early sweeps look one way, which untangles; the last look both ways, which straightens.
                neighbours = first[stop] + second[stop] if sweep > _SWEEPS - 3 else first[stop] or second[stop]
                wanted[stop] = float(np.mean([places[other] for other in neighbours] or places[stop]))
            ordered = sorted(wanted, key=wanted.__getitem__)
            room = np.array([widths.get(stop, 0) + _GAP for stop in ordered])
            packed = room.cumsum() - room / 2
            slack = optimize.isotonic_regression([wanted[stop] for stop in ordered] - packed).x
            places.update(zip(ordered, packed + slack, strict=True))
    left = min(x - widths.get(stop, _GAP) / 2 for stop, x in places.items())
    return {stop: round(x - left, 1) for stop, x in places.items()}


def _edge_points(
    routes: list[Route], rows: dict[Hashable, int], places: dict[Hashable, float], widths: dict[Hashable, float]
) -> pd.DataFrame:
    """The points of each edge. Those that end at one box are spread along its top, in the order they come from."""
    arrivals = defaultdict(list)
    for route in sorted(routes, key=lambda route: places[route[-2]]):
        arrivals[route[-1]].append(route)
    points = []
    for child, arriving in arrivals.items():
        spacing = min(12, (widths[child] - 12) / len(arriving))
        for turn, (parent, *bends, _) in enumerate(arriving):
            x, y = places[child] + spacing * (turn - (len(arriving) - 1) / 2), rows[child] * _ROW_ROOM
            path = [(places[parent], rows[parent] * _ROW_ROOM + _BOX_HEIGHT + down) for down in (0, _ARROW)]
            path += [(places[bend], rows[bend] * _ROW_ROOM + down) for bend in bends for down in (0, _BOX_HEIGHT)]
            path += [(x, y - 2 * _ARROW), (x, y - _ARROW // 2)]
            points += [(parent, child, *point) for point in path]
    return pd.DataFrame(points, columns=["parent", "child", "x", "y"])
