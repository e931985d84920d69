"""What all charts share: their classes, colours, and the safe passage of users' names and values.

Fields have fixed names, since Vega-Lite reads a dot or a bracket in one as a path. A user's names
travel as values and titles.
"""

import base64
import io
import re
from collections.abc import Sequence
from typing import Any, Self

import altair as alt
import numpy as np
import pandas as pd
from pandas.api import types
from PIL import Image

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.widgets.render import mime_bundle

# Beyond this many marks a browser takes seconds to draw.
MOST_MARKS = 10_000

BLUE, ORANGE, GREY = "#2b7bd0", "#e69f00", "#8a94a0"
# Text marks do not follow the theme, and this reads on white and on black.
INK = "#76818e"
# After Okabe and Ito's palette, which people with any common colour blindness can tell apart.
PALETTE = [BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd2b", GREY]
# Low values fade into the page, so one ramp serves light and dark themes. Red, green, blue, opacity.
_RAMP = np.array([[110, 165, 215, 0.1], [45, 135, 215, 0.5], [26, 112, 218, 1.0]])
OTHER, BLANK = "(other)", "(blank)"


class Offline:
    """Makes an Altair chart draw in a notebook with no network, and remember its DataFrame as `frame`."""

    frame: pd.DataFrame

    def of(self, frame: pd.DataFrame) -> Self:
        # Altair would take a plain assignment for a property of the specification.
        object.__setattr__(self, "frame", frame)
        return self

    def copy(self, *args: Any, **kwargs: Any) -> Self:
        copied: Self = super().copy(*args, **kwargs)  # type: ignore[misc]
        return copied.of(self.frame) if "frame" in vars(self) else copied

    def _repr_mimebundle_(self: Any, *args: Any, **kwargs: Any) -> Any:
        return mime_bundle(self)


class Chart(Offline, alt.Chart):
    pass


class LayerChart(Offline, alt.LayerChart):
    pass


class ConcatChart(Offline, alt.ConcatChart):
    pass


AnyChart = Chart | LayerChart | ConcatChart


def values(frame: pd.DataFrame) -> dict[str, Any]:
    """A frame as inline data, which Altair's row limit does not apply to."""
    columns = [_json_ready(column) for _, column in frame.items()]
    return {"values": [dict(zip(frame.columns, row, strict=True)) for row in zip(*columns, strict=True)]}


def _json_ready(column: "pd.Series[Any]") -> list[Any]:
    if is_time(column):
        column = column.dt.strftime("%Y-%m-%dT%H:%M:%S.%f")
    elif types.is_float_dtype(column):
        column = column.replace([np.inf, -np.inf], np.nan)
    return list(column.astype(object).where(column.notna(), None)) if column.hasnans else column.tolist()


def take(frame: pd.DataFrame, *fields: str, optional: str | None = None) -> tuple[pd.DataFrame, dict[str, str]]:
    """The frame's complete rows under fixed field names, and each field's title."""
    if optional and frame.shape[1] > len(fields):
        fields = (*fields, optional)
    if frame.shape[1] != len(fields):
        wanted = ", ".join(fields) + (f" and perhaps {optional}" if optional and optional not in fields else "")
        raise Error(f"This chart takes the columns {wanted}, but was given {frame.shape[1]}.")
    data = frame.set_axis(list(fields), axis=1).replace([np.inf, -np.inf], np.nan).dropna()
    if data.empty:
        raise Error("There is nothing to draw: no row has all of its values.")
    return data.reset_index(drop=True), dict(zip(fields, map(plain, frame.columns), strict=True))


def plain(text: object) -> str:
    """A name that is safe as a title. Vega-Lite pastes titles into expressions, minding only double quotes."""
    return re.sub(r"[\x00-\x1f\u2028\u2029]", " ", str(text)).replace("\\", "\N{REVERSE SOLIDUS OPERATOR}")


def heading(title: str, subtitle: str = "", limit: int = 700) -> dict[str, Any]:
    if not title:
        return {"text": subtitle, "fontSize": 11, "fontWeight": "normal"}
    return {"text": plain(title), "limit": limit} | ({"subtitle": plain(subtitle)} if subtitle else {})


def tip(field: str, title: str, format: str | None = None) -> alt.Tooltip:
    # The space stops a column named "image" or "title" from being taken for an instruction.
    return alt.Tooltip(field, title=f"{title} ", format=format or (",.6~r" if field[-2:] == ":Q" else alt.Undefined))


def is_time(column: "pd.Series[Any]") -> bool:
    return bool(types.is_datetime64_any_dtype(column))


def is_number(column: "pd.Series[Any]") -> bool:
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)


def is_continuous(column: "pd.Series[Any]") -> bool:
    return is_number(column) or is_time(column)


def numbers(column: "pd.Series[Any]", title: str) -> Floats:
    try:
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        raise Error(f"This chart needs numbers in column {title!r}.") from None


def labels(column: "pd.Series[Any]", most: int = len(PALETTE)) -> "pd.Series[Any]":
    """A column as ordered text categories: the commonest in their natural order, and the rest as one."""
    codes, distinct = pd.factorize(column, sort=True)
    names = np.array([*map(str, distinct), BLANK], object)
    counts = np.bincount(codes % len(names), minlength=len(names))
    is_kept = counts > 0
    if is_kept.sum() > most:
        is_kept[np.argsort(-counts, kind="stable")[most - 1 :]] = False
    order = pd.Index([*names[is_kept], *([OTHER] if counts[~is_kept].any() else [])]).unique()
    positions = order.get_indexer(pd.Index(np.where(is_kept, names, OTHER)))
    return pd.Series(pd.Categorical.from_codes(positions[codes], order), index=column.index)


def color(column: "pd.Series[Any]", title: str | None, palette: Sequence[str] = PALETTE) -> alt.Color:
    """Colour by a column that `labels` made."""
    domain = list(column.cat.categories)
    scale = {"domain": domain, "range": list(palette[: len(domain)])}
    return alt.Color(f"{column.name}:N", title=title, scale=scale, legend={"symbolOpacity": 1})


def ramp(low: float, high: float) -> dict[str, Any]:
    """The scale for amounts, which `shade` matches."""
    colors = [f"rgba({red:.0f}, {green:.0f}, {blue:.0f}, {opacity})" for red, green, blue, opacity in _RAMP]
    return {"domain": np.linspace(low, high, len(colors)).tolist(), "range": colors, "interpolate": "rgb"}


def shade(shares: Floats) -> Any:
    """RGBA bytes for values between 0 and 1; NaN is transparent."""
    stops = np.linspace(0, 1, len(_RAMP))
    channels = [np.interp(shares, stops, channel) for channel in (_RAMP * [1, 1, 1, 255]).T]
    return np.nan_to_num(np.stack(channels, -1)).round().astype(np.uint8)


def picture(pixels: Any, width: float, height: float) -> alt.Chart:
    """RGBA bytes stretched over the plot, for more cells than could be drawn one by one."""
    Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
    url = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    mark: Any = {"type": "image", "aspect": False, "smooth": False, "aria": False, "width": width, "height": height}
    layer: alt.Chart = alt.Chart({"values": [{"url": url}]}, mark=mark | {"align": "left", "baseline": "top"}).encode(
        x=alt.value(0), y=alt.value(0), url="url:N"
    )
    return layer


def thin(data: pd.DataFrame, most: int = MOST_MARKS // 2) -> tuple[pd.DataFrame, str]:
    """At most so many rows, and a remark if some were left out."""
    if len(data) <= most:
        return data, ""
    return data.sample(most, random_state=0).sort_index(), f"A random {most:,} of {len(data):,} rows"
