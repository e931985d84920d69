"""Buttons, boxes, and the controls that ipywidgets lacks: a list that can be searched, Stop, and a prompt."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from importlib import resources
from typing import Any, ClassVar

import anywidget
import comm
import ipywidgets
import traitlets

from bayesloom.engine.errors import unknown
from bayesloom.widgets.clicks import queue_messages_of
from bayesloom.widgets.text import paragraph


def read_static(*names: str) -> str:
    """The text of these scripts or style sheets, one after another."""
    return "\n".join(resources.files(__package__).joinpath("static", name).read_text("utf-8") for name in names)


class StyledWidget(anywidget.AnyWidget):
    """A widget of our own. Each brings the style sheet, since any may be the first that a page shows."""

    _css = read_static("style.css")


class Choice(StyledWidget):
    """A dropdown list, with a search box if it is long. Its `value` is one of those on offer, or None if none is."""

    _esm = read_static("view.js", "choice.js")
    labels = traitlets.List(traitlets.Unicode()).tag(sync=True)
    index = traitlets.Int(None, allow_none=True).tag(sync=True)
    value = traitlets.Any()

    def __init__(self, options: Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__()
        self.options: list[tuple[str, Any]] = []
        self.on_msg(lambda _, message, buffers: self._choose(**message))
        self.offer(options)

    def offer(self, options: Iterable[tuple[str, Any]]) -> Any:
        """Offer (label, value) pairs, keeping the choice if it is still among them. Returns the choice."""
        self.options = list(options)
        with self.hold_sync():
            self.labels = [label for label, _ in self.options]
            if self._position(self.value) is None:
                self.value = self.options[0][1] if self.options else None
            self._show_value()
        return self.value

    def _choose(self, label: str, index: int) -> None:
        # The list may have changed while the click was on its way.
        if self.labels[index : index + 1] == [label]:
            self.value = self.options[index][1]

    def _position(self, value: Any) -> int | None:
        return next((place for place, (_, offered) in enumerate(self.options) if offered == value), None)

    @traitlets.validate("value")
    def _require_offered(self, proposal: Any) -> Any:
        if proposal.value is not None and self._position(proposal.value) is None:
            raise unknown("choice", proposal.value, [value for _, value in self.options if value is not None])
        return proposal.value

    @traitlets.observe("value")
    def _show_value(self, _: object = None) -> None:
        self.index = self._position(self.value)


class StopButton(StyledWidget):
    """A Stop whose click goes before any other and, where the front end allows, past a running cell."""

    _esm = read_static("view.js", "stop.js")
    address = traitlets.Unicode().tag(sync=True)
    is_urgent = True
    _at: ClassVar["weakref.WeakValueDictionary[str, StopButton]"] = weakref.WeakValueDictionary()

    def __init__(self, stop: Callable[[], object]) -> None:
        super().__init__()
        self.address, self._stop = self.model_id, stop
        self.on_msg(lambda *_: self.click())
        self._at[self.address] = self
        comm.get_comm_manager().register_target("bayesloom.stop", self._click_from_subshell)

    def click(self) -> None:
        self._stop()
        self.send("heard")

    @classmethod
    def _click_from_subshell(cls, _: object, message: Any) -> None:
        if pressed := cls._at.get(message["content"]["data"]["address"]):
            pressed.click()


class Prompt(ipywidgets.Box):  # type: ignore[misc]
    """A sentence, and a button for each answer. Put it below what raises it, so that a double click cannot answer."""

    def __init__(self) -> None:
        super().__init__(_dom_classes=["bl-question"])
        self._parts: list[ipywidgets.Widget] = []
        self.dismiss()

    def ask(self, text: str, answers: Mapping[str, Callable[[], object]]) -> None:
        def answer(act: Callable[[], object]) -> None:
            self.dismiss()
            act()

        self.dismiss()
        buttons = [button(label, lambda act=act: answer(act)) for label, act in answers.items()]  # type: ignore[misc]
        self.children = self._parts = [ipywidgets.HTML(paragraph(text, "asked")), *buttons]
        set_visible(self, True)

    def confirm(self, text: str, label: str, act: Callable[[], object]) -> None:
        """Do something that cannot be undone, if the button named `label` is pressed."""
        self.ask(text, {label: act, "Cancel": lambda: None})

    def dismiss(self) -> None:
        self.children = []
        while self._parts:
            close_all(self._parts.pop())
        set_visible(self, False)


def box(*children: ipywidgets.Widget, classes: str) -> ipywidgets.Box:
    """Widgets arranged by the style sheet. Whatever is put in a box answers its clicks off the kernel's thread."""
    for child in children:
        queue_messages_of(child)
    return ipywidgets.Box(children, _dom_classes=classes.split())


def button(label: str, action: Callable[[], object], *, primary: bool = False, icon: str = "") -> ipywidgets.Button:
    made = ipywidgets.Button(description=label, icon=icon, _dom_classes=["bl-primary"] if primary else [])
    made.on_click(lambda _: action())
    queue_messages_of(made)
    return made


def labelled(label: str, *controls: ipywidgets.Widget) -> ipywidgets.Box:
    """Controls under their label."""
    return box(ipywidgets.HTML(paragraph(label, "label")), *controls, classes="bl-field")


def as_options(names: Iterable[str]) -> list[tuple[str, str]]:
    """Options that are their own labels."""
    return [(name, name) for name in names]


def set_visible(widget: ipywidgets.DOMWidget, is_visible: bool) -> None:
    widget.layout.display = None if is_visible else "none"


def is_visible(widget: ipywidgets.DOMWidget) -> bool:
    return bool(widget.layout.display != "none")


def close_all(widget: ipywidgets.Widget) -> None:
    """Close a widget with its children, layouts and styles, which `close` alone leaves open."""
    parts = [*getattr(widget, "children", ()), getattr(widget, "layout", None), getattr(widget, "style", None)]
    ipywidgets.Widget.close(widget)
    for part in parts:
        if isinstance(part, ipywidgets.Widget):
            close_all(part)
