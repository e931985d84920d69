"""What all charts share: their classes, colours, and the safe passage of users' names and values.

Fields have fixed names, since Vega-Lite reads a dot or a bracket in one as a path. A user's names
travel as values and titles.
"""

import base64
import io
import re
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Self, TypeVar, cast

import altair as alt
import numpy as np
import pandas as pd
from IPython.core.getipython import get_ipython
from pandas.api import types
from PIL import Image

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.frames import Frame, as_pandas
from bayesloom.engine.variables.orders import natural_order
from bayesloom.engine.variables.text_dates import FEW_DATES, parse_text_dates
from bayesloom.widgets.render import mime_bundle
from bayesloom.widgets.session import is_rich
from bayesloom.widgets.text import cell_text

# Beyond this many marks a browser takes seconds to draw.
MOST_MARKS = 10_000

BLUE, ORANGE, GREY = "#2b7bd0", "#e69f00", "#8a94a0"
# Text marks do not follow the viewer's theme, but the background does.
INK = "luminance(background) < 0.2 ? 'white' : 'black'"
# After Okabe and Ito's palette, which people with any common colour blindness can tell apart.
PALETTE = [BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd2b", GREY]
# Low values fade into the page, so one ramp serves light and dark themes. Red, green, blue, opacity.
_RAMP = np.array([[110, 165, 215, 0.1], [45, 135, 215, 0.5], [26, 112, 218, 1.0]])
# For points coloured by an amount. Neither end fades into a light page or a dark one.
SHADES: Any = {"scheme": {"name": "viridis", "extent": [0.15, 0.95]}, "zero": False}
OTHER, BLANK = "(other)", "(blank)"
# For plots side by side, each of which keeps its legend by it.
OWN_LEGENDS: Any = {"scale": {"fill": "independent"}, "legend": {"fill": "independent"}}


class OfflineChart:
    """Makes an Altair chart draw in a notebook with no network, and remember its DataFrame as `frame`."""

    frame: pd.DataFrame

    def with_frame(self, frame: pd.DataFrame) -> Self:
        # Altair would take a plain assignment for a property of the specification.
        object.__setattr__(self, "frame", frame)
        return self

    def copy(self, *args: Any, **kwargs: Any) -> Self:
        copied: Self = super().copy(*args, **kwargs)  # type: ignore[misc]
        return copied.with_frame(self.frame) if "frame" in vars(self) else copied

    def to_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        spec: dict[str, Any] = super().to_dict(*args, **kwargs)  # type: ignore[misc]
        # `marks` keeps its records in a tuple, which the schema does not take for an array.
        for name, records in spec.get("datasets", {}).items():
            spec["datasets"][name] = list(records) if isinstance(records, tuple) else records
        return spec

    def __or__(self, other: Any) -> Any:
        return _as_offline(super().__or__(other))  # type: ignore[misc]

    def __and__(self, other: Any) -> Any:
        return _as_offline(super().__and__(other))  # type: ignore[misc]

    def __add__(self, other: Any) -> Any:
        return _as_offline(super().__add__(other))  # type: ignore[misc]

    def _repr_mimebundle_(self: Any, *args: Any, **kwargs: Any) -> Any:
        return mime_bundle(self) if is_rich(get_ipython()) else None

    def __repr__(self) -> str:
        return f"<A chart, which bayesloom.save_chart writes to a file>\n{vars(self).get('frame', '')}".rstrip()


class Chart(OfflineChart, alt.Chart):
    def sized(self, width: float, height: float, **others: Any) -> Self:
        """Like `properties`, but in place, and without the check against the schema that takes most of its time."""
        for name, value in {"width": width, "height": height, **others}.items():
            self[name] = value
        return self


class LayerChart(OfflineChart, alt.LayerChart):
    pass


class ConcatChart(OfflineChart, alt.ConcatChart):
    pass


class HConcatChart(OfflineChart, alt.HConcatChart):
    pass


class VConcatChart(OfflineChart, alt.VConcatChart):
    pass


def _as_offline(joined: Any) -> Any:
    """Charts that Altair has joined, as our class of that kind. No one DataFrame is theirs."""
    kinds = (LayerChart, ConcatChart, HConcatChart, VConcatChart)
    object.__setattr__(joined, "__class__", next(kind for kind in kinds if isinstance(joined, kind.__bases__[1])))
    vars(joined).pop("frame", None)
    return joined


AnyChart = Chart | LayerChart | ConcatChart
Draw = TypeVar("Draw", bound=Callable[..., AnyChart])
# Each plotting dot command's chart, and the arguments that the command fixes.
PLOT_COMMANDS: dict[str, tuple[Callable[..., AnyChart], dict[str, Any]]] = {}


def plot_command(*names: str, **fixed: Any) -> Callable[[Draw], Draw]:
    """Offer a chart as `.name query`. Its title and other keywords become the command's options.

    Called from Python, it takes any library's table.
    """

    def register(draw: Draw) -> Draw:
        @wraps(draw)
        def from_any_frame(frame: Frame, *arguments: Any, **keywords: Any) -> Any:
            return draw(as_pandas(frame), *arguments, **keywords)

        PLOT_COMMANDS.update(dict.fromkeys(names, (from_any_frame, fixed)))
        return cast(Draw, from_any_frame)

    return register


def marks(data: pd.DataFrame, kind: str, /, **style: Any) -> Chart:
    """One mark for each row. The data is inline, so Altair's row limit does not apply."""
    fields, columns = data.columns.tolist(), [_json_ready(column) for _, column in data.items()]
    # Altair copies a list, and every record in it, at each step of building a chart. It leaves a tuple alone.
    records = tuple(dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True))
    mark: Any = {"type": kind, **style}
    return Chart({"values": records}, mark=mark)


def _json_ready(column: "pd.Series[Any]") -> list[Any]:
    if types.is_datetime64_any_dtype(column):
        column = column.dt.strftime("%Y-%m-%dT%H:%M:%S.%f")
    elif types.is_float_dtype(column):
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        return list(np.where(np.isfinite(numbers), numbers.astype(object), np.array(None)))
    return list(column.astype(object).where(column.notna(), None)) if column.hasnans else column.tolist()


def with_dates_parsed(column: "pd.Series[Any]", most_labels: int = FEW_DATES) -> "pd.Series[Any]":
    """Text that is dates becomes timestamps, unless they are few enough to be labels."""
    moments = parse_text_dates(column)
    return column if moments is None or moments.nunique() <= most_labels else moments


def take_columns(frame: pd.DataFrame, *fields: str, optional: str | None = None) -> tuple[pd.DataFrame, dict[str, str]]:
    """The frame's complete rows under fixed field names, and each field's title."""
    if optional and frame.shape[1] > len(fields):
        fields = (*fields, optional)
    if frame.shape[1] != len(fields):
        wanted = ", ".join(fields) + (f" and perhaps {optional}" if optional and optional not in fields else "")
        raise Error(f"This chart takes the columns {wanted}, but was given {frame.shape[1]}.")
    data = frame.set_axis(list(fields), axis=1).dropna()
    for field in fields:
        if field != "name":
            data[field] = with_dates_parsed(data[field])
        if types.is_float_dtype(data[field]):
            data = data[np.isfinite(data[field].to_numpy(np.float64))]
    if data.empty:
        raise Error("There is nothing to draw: no row has all of its values.")
    return data.reset_index(drop=True), dict(zip(fields, map(safe_text, frame.columns), strict=True))


def take_named_columns(frame: pd.DataFrame, statement: str, *names: str) -> pd.DataFrame:
    """The columns of these names, which the result of the BQL `statement` would have."""
    if missing := [name for name in names if name not in frame]:
        raise Error(f"This chart takes the result of {statement}, and there is no column {missing[0]!r}.")
    return frame[list(names)].reset_index(drop=True)


def join_remarks(*remarks: str) -> str:
    return "; ".join(filter(None, remarks))


def safe_text(text: object) -> str:
    """A name that is safe as a title. Vega-Lite pastes titles into expressions, minding only double quotes."""
    return re.sub(r"[\x00-\x1f\u2028\u2029]", " ", str(text)).replace("\\", "\N{REVERSE SOLIDUS OPERATOR}")


def heading(title: str, subtitle: str = "", limit: int = 700) -> dict[str, Any]:
    """A chart's title, cut off at `limit` pixels. With no title, the subtitle stands alone."""
    if not title:
        return {"text": subtitle, "fontSize": 11, "fontWeight": "normal"}
    return {"text": safe_text(title), "limit": limit} | ({"subtitle": safe_text(subtitle)} if subtitle else {})


def caption(text: object) -> dict[str, Any]:
    """The title of one of several small plots."""
    return {"text": safe_text(text), "fontSize": 12, "limit": 200, "offset": 6, "frame": "group"}


def tip(field: str, title: str, format: str | None = None) -> alt.Tooltip:
    """One line of a tooltip."""
    # The space stops a column named "image" or "title" from being taken for an instruction.
    return alt.Tooltip(field, title=f"{title} ", format=format or (",.6~r" if field[-2:] == ":Q" else alt.Undefined))


def has_no_order(column: "pd.Series[Any]") -> bool:
    """Whether a column is plain text, whose labels may as well be listed from the commonest down."""
    return types.is_string_dtype(column) and not isinstance(column.dtype, pd.CategoricalDtype)


def as_labels(column: "pd.Series[Any]", most: int = len(PALETTE)) -> "pd.Series[Any]":
    """A column as ordered text categories: the commonest in their natural order, and the rest as one."""
    codes, distinct = pd.factorize(column, sort=True)
    names = np.array([*map(str, distinct.tolist()), BLANK], object)
    counts = np.bincount(codes % len(names), minlength=len(names))
    is_kept = counts > 0
    if is_kept.sum() > most:
        is_kept[np.argsort(-counts, kind="stable")[most - 1 :]] = False
    kept = list(names[:-1][is_kept[:-1]])
    rest = [BLANK] * int(is_kept[-1]) + [OTHER] * int(counts[~is_kept].any())
    order = list(dict.fromkeys([*(natural_order(kept) if has_no_order(column) else kept), *rest]))
    positions = np.array([order.index(name) if name in order else -1 for name in np.where(is_kept, names, OTHER)])
    return pd.Series(pd.Categorical.from_codes(positions[codes], pd.Index(order, dtype=object)), index=column.index)


def is_many_valued(column: "pd.Series[Any]") -> bool:
    """Whether a column is of numbers or times, and has too many for each to get a colour."""
    is_ordered = types.is_numeric_dtype(column) or types.is_datetime64_any_dtype(column)
    return is_ordered and column.nunique() > len(PALETTE)


def as_groups(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Like `as_labels`, but an amount is cut into its quarters, each named by its range."""
    if not is_many_valued(column):
        return as_labels(column)
    ordered = column.sort_values()
    # A value that fills a quarter or more may end several, and ends only one.
    ends = ordered.iloc[len(ordered) * np.arange(1, 4) // 4].unique()
    quarters = column.groupby(pd.Index(ends).searchsorted(column))
    lows, highs = quarters.min().tolist(), quarters.max().tolist()
    names = [" to ".join(dict.fromkeys(map(cell_text, span))) for span in zip(lows, highs, strict=True)]
    if len(set(names)) < len(names):
        names = [f"{low} to {high}" for low, high in zip(lows, highs, strict=True)]
    return pd.Series(pd.Categorical.from_codes(quarters.ngroup(), pd.Index(names, dtype=object)), index=column.index)


def color_by_label(column: "pd.Series[Any]", title: str | None, palette: Sequence[str] = PALETTE) -> alt.Color:
    """Colour by a column that `as_labels` made."""
    domain = list(column.cat.categories)
    scale = {"domain": domain, "range": list(palette[: len(domain)])}
    return alt.Color(f"{column.name}:N", title=title, scale=scale, legend={"symbolOpacity": 1})


def ramp_scale(low: float, high: float) -> dict[str, Any]:
    """The scale for amounts, which `ramp_pixels` matches."""
    colors = [f"rgba({red:.0f}, {green:.0f}, {blue:.0f}, {opacity})" for red, green, blue, opacity in _RAMP]
    return {"domain": np.linspace(low, high, len(colors)).tolist(), "range": colors, "interpolate": "rgb"}


def ramp_pixels(shares: Floats) -> Any:
    """RGBA bytes for values between 0 and 1; NaN is transparent."""
    stops = np.linspace(0, 1, len(_RAMP))
    channels = [np.interp(shares, stops, channel) for channel in (_RAMP * [1, 1, 1, 255]).T]
    return np.nan_to_num(np.stack(channels, -1)).round().astype(np.uint8)


def image_layer(pixels: Any) -> Chart:
    """RGBA bytes stretched over the plot, for more cells than could be drawn one by one."""
    Image.fromarray(pixels).save(png := io.BytesIO(), "PNG", compress_level=3)
    url = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    style = {"aspect": False, "smooth": False, "aria": False, "align": "left", "baseline": "top"}
    image = marks(pd.DataFrame({"url": [url]}), "image", **style)
    return image.encode(alt.XValue(0), alt.YValue(0), alt.X2Value("width"), alt.Y2Value("height"), alt.Url("url:N"))


def sample_rows(data: pd.DataFrame, most: int = MOST_MARKS // 2) -> tuple[pd.DataFrame, str]:
    """A fixed random sample of at most so many rows, and a remark if some were left out."""
    if len(data) <= most:
        return data, ""
    return data.sample(most, random_state=0).sort_index(), f"A random {most:,} of {len(data):,} rows"
