import io

import pytest
from PIL import Image

from bayesloom.widgets import png_renderer


def blank(width):
    return {"mark": "point", "width": width, "height": 20, "padding": 0, "autosize": "none"}


def width_drawn(spec):
    return Image.open(io.BytesIO(png_renderer.render(spec))).width


def test_each_chart_gets_its_own_picture_after_an_error_or_an_interrupt(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(ValueError, match="Invalid specification"):
        png_renderer.render({"nothing": "to draw"})
    assert width_drawn(blank(30)) == 30
    with monkeypatch.context() as patch:
        patch.setattr(png_renderer.pickle, "load", interrupt)
        with pytest.raises(KeyboardInterrupt):
            png_renderer.render(blank(40))
    assert width_drawn(blank(50)) == 50
