"""From a chart to the Vega-Lite that is drawn, with no network and no Altair global."""

import io
from typing import Any

import altair as alt
from IPython.core.getipython import get_ipython
from PIL import Image

from bayesloom.widgets import png_renderer
from bayesloom.widgets.session import needs_pictures

# No text colours: those come from the viewer's light or dark theme.
_LINE = "rgba(128, 138, 150, 0.45)"
_STYLE: dict[str, dict[str, Any]] = {
    "view": {"stroke": None},
    "title": {"anchor": "start", "fontSize": 14, "fontWeight": 600, "subtitleFontSize": 11, "offset": 10},
    "axis": {
        "domainColor": _LINE,
        "tickColor": _LINE,
        "gridColor": "rgba(128, 138, 150, 0.16)",
        "labelFontSize": 11,
        "labelLimit": 170,
        "titleFontSize": 11,
        "titleFontWeight": 600,
        "titleLimit": 320,
    },
    "axisQuantitative": {"tickCount": 5, "labelFlush": True, "labelSeparation": 6},
    "legend": {"labelFontSize": 11, "titleFontSize": 11, "titleFontWeight": 600, "titleLimit": 180},
}


def vega_lite(chart: alt.TopLevelMixin) -> dict[str, Any]:
    """The chart's specification, with our style under whatever it configures itself."""
    spec = chart.to_dict(validate=False)
    own = spec.get("config", {})
    return spec | {
        "$schema": "https://vega.github.io/schema/vega-lite/v5.json",
        "config": own | {part: style | own.get(part, {}) for part, style in _STYLE.items()},
    }


def mime_bundle(chart: alt.TopLevelMixin) -> tuple[dict[str, Any], dict[str, Any]]:
    """Output and its metadata. JupyterLab draws the Vega-Lite; nbconvert and other viewers show the PNG."""
    spec, mime = vega_lite(chart), "application/vnd.vegalite.v5+json"
    bundle: dict[str, Any] = {mime: spec, "text/plain": "<chart>"}
    # The online editor would send the data to another site.
    options = {"actions": {"export": True, "source": False, "compiled": False, "editor": False}}
    metadata: dict[str, Any] = {mime: {"embed_options": options}}
    if needs_pictures(get_ipython()):
        bundle["image/png"] = png = png_renderer.render(spec)
        # marimo fails on a picture that lacks its size.
        width, height = Image.open(io.BytesIO(png)).size
        metadata["image/png"] = {"width": width, "height": height}
    return bundle, metadata
