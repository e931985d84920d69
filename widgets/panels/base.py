"""What every panel does: run BQL and show it, turn errors into plain words, and redraw when out of date."""

import html
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, TypeVar

import ipywidgets
import pandas as pd
import traitlets

from bayesloom.engine.arrays import Bools
from bayesloom.engine.connection import Connection
from bayesloom.engine.errors import Error
from bayesloom.engine.running.progress import Watch, watched
from bayesloom.engine.store.quoting import quote
from bayesloom.widgets.app import App
from bayesloom.widgets.charts.base import AnyChart
from bayesloom.widgets.controls import Choice, box, button, is_visible, labelled, set_visible
from bayesloom.widgets.export import TABLE_FORMATS, table_file
from bayesloom.widgets.live import Pace, ProgressBar, Working
from bayesloom.widgets.session import Listener, listening
from bayesloom.widgets.sources import Source, open_study
from bayesloom.widgets.text import count, paragraph
from bayesloom.widgets.views import ChartView, TableView

DEFAULT_MODELS = 16
_MOST_PREVIEWED = 20
_BQL = '<details class="bl-bql" open><summary>The BQL behind this</summary><pre>%%bql\n{}</pre></details>'
View = TypeVar("View", bound=ChartView | TableView)


class Panel(App):
    # Tabs stand in this order.
    place: ClassVar[int]
    title: ClassVar[str]
    blurb: ClassVar[str]
    # How to use the panel, which a report leaves out.
    hint: ClassVar[str] = ""
    needs_models = True

    bql = traitlets.Unicode(help="The statements behind what the panel shows.")
    error = traitlets.Unicode(help="What went wrong in the last action, if anything did.")

    def __init__(self, source: Source | App, connection: Connection | None = None) -> None:
        """`source` is as for `explore`, or the workbench that this panel is part of."""
        self.views: list[ChartView | TableView] = []
        self.study = source.study if isinstance(source, App) else open_study(source, connection)
        super().__init__(["bl-panel"])
        self.host: App = source if isinstance(source, App) else self
        self.pace = Pace()
        self._statements: list[str] = []
        self._drawn_statements: list[str] = []
        self._drawn_notes: list[str] = []
        # What the drawing, and the last click since, had to say.
        self.notes: list[str] = []
        self._fields: dict[str, tuple[ipywidgets.Box, ipywidgets.Widget]] = {}
        self._drawn_at: object = None
        self.is_acting = self._is_inviting = False
        self._progress, self._message, self._bql = ProgressBar(), ipywidgets.HTML(), ipywidgets.HTML()
        self._working = Working("Working", self.study.click_stopped)
        self._invitation = box(
            ipywidgets.HTML(paragraph("This panel asks models of the table, and there are none yet.", "blurb")),
            button("Analyze now", self.action(self.analyze), primary=True, icon="play"),
            classes="bl-invitation",
        )
        self._body = box(*self.build(), classes="bl-stack bl-body")
        blurb = ipywidgets.HTML(paragraph(f"{self.blurb} {self.hint}".strip(), "blurb"))
        self.children = [blurb, self._progress, self._working, self._message, self._invitation, self._body, self._bql]
        set_visible(self._progress, False)
        set_visible(self._invitation, False)
        if self.host is self:
            self.attach()
            self.follow()

    def build(self) -> Sequence[ipywidgets.Widget]:
        """Make the panel's controls and views."""
        raise NotImplementedError

    def draw(self) -> None:
        """Fill the views, from the controls and the database."""
        raise NotImplementedError

    @property
    def frame(self) -> pd.DataFrame | None:
        """The data of the panel's main chart or table."""
        self.update()
        view = self.views[0]
        return view.frame if isinstance(view, TableView) else None if view.chart is None else view.chart.frame

    @property
    def chart(self) -> AnyChart | None:
        """The panel's main chart."""
        self.update()
        return next((view.chart for view in self.views if isinstance(view, ChartView)), None)

    @property
    def selection(self) -> pd.DataFrame:
        """The rows last picked, here or in another panel of the workbench."""
        return self.study.selection()

    @property
    def settings(self) -> dict[str, str]:
        """What the controls that shape the drawing are set to, by their labels."""
        shown = {label: control for label, (field, control) in self._fields.items() if is_visible(field)}
        return {label: text for label, control in shown.items() if (text := _as_shown(control))}

    @property
    def is_empty(self) -> bool:
        return self._is_inviting or bool(self.error)

    def view(self, view: View, on_pick: Callable[..., None] | None = None) -> View:
        """Register a chart or table; the first is the main one."""
        self.views.append(view)
        if on_pick is not None:
            view.on("pick", self.action(on_pick))
        if isinstance(view, ChartView):
            view.wants_picture = True
            view.on("picture", lambda png: self.host.keep_picture(view.name, png))
        return view

    def field(
        self, label: str, control: ipywidgets.Widget, redraws: bool = True, beside: Sequence[ipywidgets.Widget] = ()
    ) -> ipywidgets.Widget:
        """A control under its label. One that `redraws` the panel is among its `settings`."""
        field = labelled(label, box(control, *beside, classes="bl-buttons"))
        if redraws:
            control.observe(lambda _: self.redraw(), "value")
            self._fields[label] = field, control
        return field

    def save_buttons(self, label: str, save: Callable[[str], None]) -> ipywidgets.Widget:
        """A button for each kind of file that a table is saved as. `save` gets the extension."""
        buttons = [
            button(extension.upper(), self.action(partial(save, extension)), icon="download" * (not place))
            for place, extension in enumerate(TABLE_FORMATS)
        ]
        return labelled(label, box(*buttons, classes="bl-buttons"))

    def offer(self, name: str, frame: pd.DataFrame, extension: str, marked: Bools | None = None) -> None:
        """Have the browser download a table. In a workbook, the `marked` cells are tinted."""
        with watched(Watch(self.study.connection.on_progress)):
            saved = table_file(frame, extension, marked)
        self.views[0].offer(f"{name}.{extension}", saved.content)
        if saved.remark:
            self.note(saved.remark)

    def ask(self, bql: str) -> pd.DataFrame:
        """Answer from the models saved so far: a click never waits for an analysis."""
        self.record(bql)
        with self.study.connection.workspace.jobs.without_waiting():
            return self.study.ask(bql)

    def run(self, *statements: str) -> None:
        """Change the database. An ANALYZE goes on in the background, and one that is running follows the change."""
        study = self.study
        job, generator, revision = study.job, study.generator, study.population.revision
        for statement in statements:
            list(study.connection.run(statement))
            study.history.append(statement)
            self._statements.append(statement)
        # It is fitting the table as it was, so it hands its models and the rest of its time to another.
        if job and generator and study.population.revision != revision:
            job.cancel()
            job.join()
            left = {"ITERATIONS": job.iterations_left, "SECONDS": job.seconds_left}
            limits = [f"{max(amount, 1):.0f} {unit}" for unit, amount in left.items() if math.isfinite(amount)]
            self.run(f"ANALYZE {quote(generator.name)} FOR {' OR '.join(limits)}")

    def record(self, query: str) -> None:
        if query not in self._statements:
            self._statements.append(query)

    def record_history(self) -> None:
        """Show how the population and its models came to be."""
        self._statements = list(self.study.history)

    def note(self, text: str) -> None:
        self.notes.append(text)

    def select_row(self, rowid: int) -> None:
        self.record(f"SELECT * FROM {self.study.table} WHERE {self.study.rowid} = {rowid}")
        self.study.selected_rowids = [int(rowid)]

    def select_rows(self, rows: str, preview: TableView) -> None:
        """Make the selection the rows that a FROM clause and its WHERE give, and show the first of them."""
        study = self.study
        study.selected_rowids = self.ask(f"ESTIMATE {study.rowid} {rows}").iloc[:, 0].tolist()
        rowids = ", ".join(map(str, study.selected_rowids[:_MOST_PREVIEWED])) or "NULL"
        first = study.query(f"SELECT * FROM {study.table} WHERE {study.rowid} IN ({rowids}) ORDER BY {study.rowid}")
        whole = partial(study.selection, flat=True) if len(first) < len(study.selected_rowids) else None
        caption = f"{count(len(study.selected_rowids), 'row')} selected, and in Python as .selection"
        preview.show(first, caption, whole=whole)

    def analyze(self, n_models: int | None = None, limit: str = "") -> None:
        """Fit the generator's models, making it and them first if need be."""
        study, generator = self.study, self.study.generator
        name = quote(generator.name if generator else f"{study.population.name}_crosscat")
        n_existing = len(study.catalog.models(generator)) if generator else 0
        n_models = n_models or n_existing or DEFAULT_MODELS
        if study.job is not None:
            return
        if generator is None:
            self.run(f"CREATE GENERATOR IF NOT EXISTS {name} FOR {quote(study.population.name)}")
        if n_models > n_existing:
            self.run(f"INITIALIZE {n_models} MODELS IF NOT EXISTS FOR {name}")
        self.run(f"ANALYZE {name}{limit}")

    def action(self, act: Callable[..., object]) -> Callable[..., None]:
        """`act` as a response to a click: its BQL and errors are shown, and its changes drawn."""

        def respond(*args: Any, **kwargs: Any) -> None:
            # Live charts pause, so that the browser is free to draw the answer.
            self.pace = Pace()
            with self._acting(self._drawn_statements, self._drawn_notes):
                n_changes = len(self.study.history)
                act(*args, **kwargs)
                if len(self.study.history) > n_changes:
                    self._statements = self._statements[len(self._drawn_statements) :]
                    self.notes = self.notes[len(self._drawn_notes) :]
                    self._draw()
            # Undoing a refused change counts as a change, and a redraw would wipe the message.
            if self.error:
                self._drawn_at = self.study.revision
            self.host.follow()

        return respond

    def update(self) -> None:
        # A running analysis saves often. Panels keep still for it, and redraw when it ends.
        keeps_still = self.needs_models and self._drawn_at is not None and not self.is_empty and self.study.job
        if self._drawn_at != self.study.revision and not keeps_still:
            self.redraw()
        self._show_job()

    def redraw(self) -> None:
        with self.study.lock:
            # Drawing sets controls, whose observers lead back here.
            if not self.is_acting and self.comm is not None:
                with self._acting([], []):
                    self._draw()

    def show_progress(self) -> None:
        self._show_job()
        if self._is_inviting and self.study.fitted_models:
            self.redraw()

    def reveal(self) -> None:
        """Show the views although no model has been saved yet."""
        set_visible(self._body, True)

    def close(self) -> None:
        super().close()
        self._clear()

    def _show_job(self) -> None:
        job = self.study.job
        set_visible(self._progress, job is not None)
        set_visible(self._invitation, self._is_inviting and job is None)
        if job is not None:
            self._progress.show(job)

    def _clear(self) -> None:
        """What the views showed would pass for the answer to the new question."""
        for view in self.views:
            view.show(None)

    def _draw(self) -> None:
        self._drawn_at = self.study.revision
        self._is_inviting = self.needs_models and not self.study.fitted_models
        set_visible(self._body, not self._is_inviting)
        try:
            if self._is_inviting:
                self._clear()
            else:
                self.draw()
        except Error:
            self._clear()
            raise
        finally:
            self._drawn_statements, self._drawn_notes = list(self._statements), list(self.notes)

    @contextmanager
    def _acting(self, statements: Sequence[str], notes: Sequence[str]) -> Iterator[None]:
        with self.study.lock, listening(self.study.connection, Listener(self.note, on_progress=self._working.show)):
            self.study.click_stopped.clear()
            self._statements, self.notes, self.is_acting, error = list(statements), list(notes), True, ""
            self.add_class("bl-busy")
            try:
                yield
            except Error as mistake:
                error = mistake.message
            except Exception as fault:
                # A widget's callback has no cell to raise into; unshown, the click would just seem dead.
                error = f"That failed unexpectedly: {fault!r}"
                raise
            finally:
                self.is_acting, self.error = False, error
                self.bql = "".join(f"{statement};\n" for statement in self._statements)
                told = "\n".join(dict.fromkeys(self.notes))
                self._message.value = paragraph(error, "error") + paragraph(told, "note")
                self._bql.value = self.bql and _BQL.format(html.escape(self.bql))
                self.remove_class("bl-busy")


def _as_shown(control: ipywidgets.Widget) -> str:
    if isinstance(control, Choice):
        return "" if control.index is None else control.labels[control.index]
    return format(control.value, getattr(control, "readout_format", ""))
