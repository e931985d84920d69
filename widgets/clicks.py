"""Answering the browser on a thread of our own, so that no click holds up the kernel, or Stop."""

import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import ipywidgets

# One thread, so that clicks take effect in the order in which they were made.
_click_thread = ThreadPoolExecutor(1, "bayesloom-clicks")


def queue_work(work: Callable[..., object], *arguments: Any) -> "Future[object]":
    """Do `work` once the earlier clicks have been answered."""
    # The copied context tells the kernel which message the answer belongs to.
    return _click_thread.submit(contextvars.copy_context().run, work, *arguments)


def queue_messages_of(widget: ipywidgets.Widget) -> None:
    """Take a widget's messages off the kernel's thread. Setting its traits from Python still acts at once."""
    if widget.comm is not None and not getattr(widget, "is_urgent", False):
        widget.comm.on_msg(partial(queue_work, widget._handle_msg))
