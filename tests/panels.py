"""Driving panels from Python, through the same messages that the browser sends."""

import ipywidgets

from bayesloom.widgets.controls import StopButton


def send(view, event, **fields):
    view._handle_custom_msg({"event": event, **fields}, [])


def parts(widget):
    """A widget, and all within it that are not hidden."""
    if widget.layout.display != "none":
        yield widget
        for child in getattr(widget, "children", ()):
            yield from parts(child)


def buttons(widget):
    pressable = (part for part in parts(widget) if isinstance(part, ipywidgets.Button | StopButton))
    return {getattr(part, "description", "Stop"): part for part in pressable}


def press(widget, label):
    buttons(widget)[label].click()


def text_of(widget):
    return " ".join(part.value for part in parts(widget) if isinstance(part, ipywidgets.HTML))


def download(panel, label):
    """The file that a button hands the browser."""
    sent = []
    panel.views[0].send = lambda message, buffers: sent.extend(buffers)
    press(panel, label)
    [content] = sent
    return content


def fit(bench, n_models=3):
    bench["Analyze"].n_models.value = n_models
    bench["Analyze"].start()
    bench["Analyze"].wait()
    return bench
