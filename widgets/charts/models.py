"""A fitted distribution or mixture over its data, one column at a time."""

from typing import TYPE_CHECKING, Any, NamedTuple

import altair as alt
import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.variables.values import is_duration
from bayesloom.widgets.charts.axes import axis_channel, bin_edges
from bayesloom.widgets.charts.base import BLUE, GREY, OTHER, PALETTE, ConcatChart, caption, heading, marks, tip

if TYPE_CHECKING:  # Importing the models would slow the first chart of any kind.
    from bayesloom.engine.models.model import Model

_MOST_PLOTS, _MOST_LABELS, _POINTS_A_BIN, _DRAWS = 24, 12, 8, 20_000
_DATA, _MODEL = "data", "model"
# The data's bars and the whole mixture's line, which show on light and dark pages alike.
_FAINT, _WHOLE = f"{GREY}59", "#6b6f76"
_SHARE: dict[str, Any] = {"title": "share of rows", "axis": {"format": "~%", "tickCount": 4}}


class _DrawnComponent(NamedTuple):
    """A component of a mixture, or the whole of any other model."""

    name: str
    weight: float
    model: "Model"
    # Encoded rows, which show where its values lie, and which of them have a mass of their own.
    draws: Floats

    def density(self, column: int, values: Floats) -> Floats:
        """Of one column, with the others summed out, times the weight."""
        rows = np.full((len(values), self.draws.shape[1]), np.nan)
        rows[:, column] = values
        return np.asarray(self.weight * np.exp(self.model.evaluate(self.model.log_density, rows)))

    def masses(self, column: int, edges: Floats) -> Floats:
        """In each bin, the probability of the values that come up again and again."""
        values, counts = np.unique(self.draws[:, column], return_counts=True)
        if self.model.discrete_columns()[column]:
            return np.histogram(values, edges, weights=self.density(column, values))[0]
        return np.histogram(values, edges, weights=self.weight * counts * (counts > 1) / _DRAWS)[0]


def distribution_chart(model: "Model", X: Any = None, title: str = "", *, columns: Any = None) -> ConcatChart:
    """Draw each column's distribution under a model, over a histogram of the data.

    Parameters
    ----------
    model : Model
        A distribution, mixture, classifier or network. A mixture's components get a colour each.
    X : table, optional
        The rows to compare it with.
    title : str, optional
        Shown above the chart.
    columns : list, optional
        The columns to draw, by name or position; by default the first 24.

    Returns
    -------
    ConcatChart
        Its `frame` has `column, source, value, share`: the share of rows in a bin about the value, or with the label.
        Without X, a continuous curve is the density.
    """
    if not hasattr(model, "log_density"):
        raise Error("distribution_chart takes a model, such as a mixture, and then its data.")
    if model.takes_sequences:
        raise Error("A model of sequences has no one distribution. Use transition_chart or state_path_chart.")
    model.require_fitted()
    model.set_column_labels(labels := model.column_labels())
    names = model.columns or list(range(len(labels)))
    columns = [] if columns is None else list(columns) if pd.api.types.is_list_like(columns) else [columns]
    for name in (name for name in columns if name not in names):
        raise unknown("column", name, names)
    rows = np.empty((0, len(names))) if X is None else np.asarray(model.encode(X, partial=True), np.float64)
    parts, chosen = _components_of(model), columns or names[:_MOST_PLOTS]
    hue = _colours(parts, has_data=X is not None)
    size = (420, 240) if len(chosen) == 1 else (230, 150)
    plots, frames = [], []
    for name in chosen:
        values = rows[np.isfinite(rows[:, column := names.index(name)]), column]
        if (known := labels[column]) is None:
            layers, shares = _numbers_plot(model, parts, column, values, hue)
        else:
            layers, shares = _labels_plot(parts, column, known, values, hue)
        heads: dict[str, Any] = (
            {"title": caption(name if model.columns else f"column {name}")} if len(names) > 1 or model.columns else {}
        )
        plots.append(alt.LayerChart(layer=layers, width=size[0], height=size[1], **heads))
        frames.append(
            shares.assign(column=pd.Index([name], tupleize_cols=False).repeat(len(shares))).rename(
                columns={"x": "value"}
            )
        )
    remark = f"The first {len(chosen)} of {len(names)} columns" if not columns and len(chosen) < len(names) else ""
    chart = ConcatChart(concat=plots, columns=3, spacing=20, title=heading(title, remark))
    return chart.with_frame(pd.concat(frames, ignore_index=True)[["column", "source", "value", "share"]])


def _components_of(model: Any) -> list[_DrawnComponent]:
    rng = np.random.default_rng(0)
    is_mixture = hasattr(model, "posterior") and 1 < len(model.names) < len(PALETTE)
    each = zip(model.names, model.weights, model.distributions, strict=True) if is_mixture else [(_MODEL, 1.0, model)]
    parts = [_DrawnComponent(str(name), weight, part, part.draw_rows(None, _DRAWS, rng)) for name, weight, part in each]
    # Names that read alike, or like the legend's own, must not merge.
    if is_mixture and len({_DATA, _MODEL, *(part.name for part in parts)}) < len(parts) + 2:
        return [part._replace(name=f"{number}: {part.name}") for number, part in enumerate(parts)]
    return parts


def _colours(parts: list[_DrawnComponent], has_data: bool) -> alt.Color:
    colours = {_DATA: _FAINT} if has_data else {}
    if len(parts) == 1:
        colours[_MODEL] = BLUE
    else:
        colours |= {_MODEL: _WHOLE} | {part.name: colour for part, colour in zip(parts, PALETTE, strict=False)}
    scale = {"domain": list(colours), "range": list(colours.values())}
    return alt.Color(
        "source:N", title=None, scale=scale, legend={"orient": "top", "symbolOpacity": 1} if len(colours) > 1 else None
    )


def _long_form(x: Any, shares: dict[str, Floats]) -> pd.DataFrame:
    return pd.concat([pd.DataFrame({"source": source, "x": x, "share": own}) for source, own in shares.items()])


def _choose_bin_edges(parts: list[_DrawnComponent], column: int, values: Floats) -> Floats:
    """Bins over nearly all of the data and of the model. A few far values would squeeze the rest into one."""
    draws = np.concatenate([part.draws[: round(part.weight * _DRAWS), column] for part in parts])
    ends = [np.quantile(each, [0.002, 0.998], method="nearest") for each in (draws, values) if len(each)]
    sample, ends = values if len(values) else draws, [np.min(ends), np.max(ends)]
    if np.array_equal(sample, sample.round()):
        ends = [np.floor(ends[0]), np.ceil(ends[1])]
    return bin_edges(np.append(sample.clip(*ends), ends))


def _numbers_plot(
    model: "Model", parts: list[_DrawnComponent], column: int, values: Floats, hue: alt.Color
) -> tuple[list[Any], pd.DataFrame]:
    """The layers and data for a column of numbers.

    A curve's height is the share of rows in one bin's width, so a value with a mass of its own raises its bin.
    """
    edges, is_discrete = _choose_bin_edges(parts, column, values), bool(model.discrete_columns()[column])
    widths, centres = np.diff(edges), (edges[:-1] + edges[1:]) / 2
    masses = {part.name: part.masses(column, edges) for part in parts}
    # With no bars to match, a curve is a plain density.
    is_density = not len(values) and not np.any(list(masses.values()))
    if is_discrete:
        grid, curves = centres, masses
    else:
        # These points reach to each bin's edges, and miss the round values on which a mass could lie.
        grid = (edges[:-1, None] + widths[:, None] * np.linspace(np.pi / 1e3, 1 - np.e / 1e3, _POINTS_A_BIN)).ravel()
        width = 1 if is_density else widths[0]
        curves = {p.name: p.density(column, grid) * width + masses[p.name].repeat(_POINTS_A_BIN) for p in parts}
    curves = {_MODEL: np.sum(list(curves.values()), axis=0)} | curves

    def shown(numbers: Floats) -> Any:
        is_moment = column in model.origin.times and not is_duration(model.origin.times[column])
        return pd.to_datetime(numbers, unit="s") if is_moment else numbers

    lines, observed = _long_form(shown(grid), curves), np.histogram(values, edges)[0] / max(len(values), 1)
    bars = _long_form(shown(centres), {_DATA: observed}).assign(low=shown(edges[:-1]), high=shown(edges[1:]))
    x = axis_channel("x", lines["x"], None, {}, grid=False, tickCount=5, **({"tickMinStep": 1} if is_discrete else {}))
    x["scale"]["nice"], letter = False, x.pop("shorthand")[-1]
    # A density may be infinite at an end of its support.
    top = max(
        observed.max(), min(curves[_MODEL].max(), 2 * np.median(curves[_MODEL].reshape(len(widths), -1), 1).max())
    )
    y = alt.Y(
        "share:Q", scale={"domain": [0, 1.04 * top]}, stack=None, **({"title": "density"} if is_density else _SHARE)
    )
    share = tip("share:Q", "density", ".3~g") if is_density else tip("share:Q", "share", ".1%")
    histogram = marks(bars, "rect").encode(
        alt.X(f"low:{letter}", **x),
        y,
        alt.X2(field="high"),
        alt.Y2Datum(0),
        hue,
        tooltip=[tip(f"low:{letter}", "from"), tip(f"high:{letter}", "to"), share],
    )
    curve = marks(lines, "line", strokeWidth=1.8, point=is_discrete, clip=not is_discrete).encode(
        alt.X(f"x:{letter}", **x), y, hue, tooltip=[tip("source:N", "of"), tip(f"x:{letter}", "value"), share]
    )
    return ([histogram, curve], pd.concat([bars, lines])) if len(values) else ([curve], lines)


def _labels_plot(
    parts: list[_DrawnComponent], column: int, known: list[Any], values: Floats, hue: alt.Color
) -> tuple[list[Any], pd.DataFrame]:
    """The layers and data for a column of labels: the data's bars, with the components' stacked in front."""
    codes = np.arange(len(known), dtype=np.float64)
    shares = {part.name: np.append(part.density(column, codes), 0) for part in parts}
    order = np.argsort(-np.sum(list(shares.values()), axis=0)[:-1], kind="stable")
    if len(values):
        shares[_DATA] = np.bincount(values.astype(np.intp), minlength=len(known) + 1) / len(values)
    # The rarest labels, and those that the model lacks, make one bar.
    kept, rest = order[:_MOST_LABELS], [*order[_MOST_LABELS:], len(known)]
    names = [str(known[code]) for code in kept] + [OTHER] * any(own[rest].any() for own in shares.values())
    bars = _long_form(
        names, {source: np.append(own[kept], own[rest].sum())[: len(names)] for source, own in shares.items()}
    )
    axis = {"labelLimit": 90, "ticks": False, "labelPadding": 5}
    channels = alt.Y("x:N", title=None, scale={"domain": names}, axis=axis), alt.X("share:Q", **_SHARE), hue
    tips = [tip("source:N", "of"), tip("x:N", "value"), tip("share:Q", "share", ".1%")]
    is_data = (bars["source"] == _DATA).to_numpy()
    layers = marks(bars[is_data], "bar"), marks(bars[~is_data], "bar", height={"band": 0.4})
    return [layer.encode(*channels, tooltip=tips) for layer in layers[not len(values) :]], bars
