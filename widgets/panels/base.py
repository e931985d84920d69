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
from bayesloom.engine.facade import Listener, quote
from bayesloom.engine.running.progress import Watch, watched
from bayesloom.widgets.app import App
from bayesloom.widgets.charts.base import AnyChart
from bayesloom.widgets.controls import Choice, box, button, is_visible, labelled, set_visible
from bayesloom.widgets.data_sources import DataSource, open_exploration
from bayesloom.widgets.export import TABLE_FORMATS, table_file
from bayesloom.widgets.live import ProgressBar, QueryProgress, RedrawThrottle
from bayesloom.widgets.text import count, paragraph
from bayesloom.widgets.views import ChartView, TableView

DEFAULT_MODELS = 16
_MOST_PREVIEWED = 20
_BQL = '<details class="bl-bql" open><summary>The BQL behind this</summary><pre>%%bql\n{}</pre></details>'
View = TypeVar("View", bound=ChartView | TableView)


class Panel(App):
    """One tab of the workbench. It also works alone, as in `DependencePanel(frame)`.

    Its controls are widgets, so setting their `value` is the same as clicking. What goes wrong in a click is shown,
    and kept in `error`. A new panel sets `place`, `title` and `blurb`, and writes `build` and `draw`.

    Parameters
    ----------
    source : DataFrame, str, path or Workbench
        As for `bayesloom.explore`, or the workbench that the panel is part of.
    connection : Connection, optional
        The database to work in; by default that of the notebook's `%%bql` cells.

    Attributes
    ----------
    frame : DataFrame or None
        The data of the main chart or table.
    chart : Altair chart or None
        The main chart.
    selection : DataFrame
        The rows last picked, here or in another panel of the workbench.
    bql : str
        The statements behind what the panel shows. It is a trait, and so can be observed.
    error : str
        What went wrong in the last action, if anything did. It is a trait too.
    notes : list of str
        The remarks that the panel shows.
    """

    # Tabs stand in this order.
    place: ClassVar[int]
    title: ClassVar[str]
    blurb: ClassVar[str]
    # How to use the panel, which a report leaves out.
    hint: ClassVar[str] = ""
    needs_models = True

    bql = traitlets.Unicode(help="The statements behind what the panel shows.")
    error = traitlets.Unicode(help="What went wrong in the last action, if anything did.")

    def __init__(self, source: DataSource | App, connection: Connection | None = None) -> None:
        self.views: list[ChartView | TableView] = []
        self.exploration = source.exploration if isinstance(source, App) else open_exploration(source, connection)
        super().__init__(["bl-panel"])
        self.host: App = source if isinstance(source, App) else self
        self.throttle = RedrawThrottle()
        self._statements: list[str] = []
        self._drawn_statements: list[str] = []
        self._drawn_notes: list[str] = []
        # What the drawing, and the last click since, had to say.
        self.notes: list[str] = []
        self._fields: dict[str, tuple[ipywidgets.Box, ipywidgets.Widget]] = {}
        self._drawn_at: object = None
        self.is_acting = self._lacks_models = False
        self._progress, self._message, self._bql = ProgressBar(), ipywidgets.HTML(), ipywidgets.HTML()
        self._query_progress = QueryProgress("Working", self.exploration.click_stopped)
        self._offer_to_analyze = box(
            ipywidgets.HTML(paragraph("This panel asks models of the table, and there are none yet.", "blurb")),
            button("Analyze now", self.as_click_handler(self.analyze), primary=True, icon="play"),
            classes="bl-invitation",
        )
        self._body = box(*self.build(), classes="bl-stack bl-body")
        blurb = ipywidgets.HTML(paragraph(f"{self.blurb} {self.hint}".strip(), "blurb"))
        self.children = [
            blurb,
            self._progress,
            self._query_progress,
            self._message,
            self._offer_to_analyze,
            self._body,
            self._bql,
        ]
        set_visible(self._progress, False)
        set_visible(self._offer_to_analyze, False)
        if self.host is self:
            self.follow_cells()
            self.refresh()

    def build(self) -> Sequence[ipywidgets.Widget]:
        """Make the panel's controls and views."""
        raise NotImplementedError

    def draw(self) -> None:
        """Fill the views, from the controls and the database."""
        raise NotImplementedError

    @property
    def frame(self) -> pd.DataFrame | None:
        """The data of the panel's main chart or table; None if that is not drawn."""
        self.update()
        view = self.views[0]
        return view.frame if isinstance(view, TableView) else None if view.chart is None else view.chart.frame

    @property
    def chart(self) -> AnyChart | None:
        """The panel's main chart; None if it has none, or that is not drawn."""
        self.update()
        return next((view.chart for view in self.views if isinstance(view, ChartView)), None)

    @property
    def selection(self) -> pd.DataFrame:
        """The rows last picked, here or in another panel of the workbench."""
        return self.exploration.selection()

    @property
    def settings(self) -> dict[str, str]:
        """What the controls that shape the drawing are set to, by their labels."""
        shown = {label: control for label, (field, control) in self._fields.items() if is_visible(field)}
        return {label: text for label, control in shown.items() if (text := _as_shown(control))}

    @property
    def is_empty(self) -> bool:
        """Whether the panel has nothing to show, for want of models or because of an error."""
        return self._lacks_models or bool(self.error)

    def add_view(self, view: View, on_pick: Callable[..., None] | None = None) -> View:
        """Register a chart or table; the first is the main one."""
        self.views.append(view)
        if on_pick is not None:
            view.on("pick", self.as_click_handler(on_pick))
        if isinstance(view, ChartView):
            view.wants_picture = True
            view.on("picture", lambda png: self.host.keep_picture(view.name, png))
        return view

    def make_field(
        self, label: str, control: ipywidgets.Widget, redraws: bool = True, beside: Sequence[ipywidgets.Widget] = ()
    ) -> ipywidgets.Widget:
        """A control under its label. One that `redraws` the panel is among its `settings`."""
        field = labelled(label, box(control, *beside, classes="bl-buttons"))
        if redraws:
            control.observe(lambda _: self.redraw(), "value")
            self._fields[label] = field, control
        return field

    def make_save_buttons(self, label: str, save: Callable[[str], None]) -> ipywidgets.Widget:
        """A button for each kind of file that a table is saved as. `save` gets the extension."""
        buttons = [
            button(extension.upper(), self.as_click_handler(partial(save, extension)), icon="download" * (not place))
            for place, extension in enumerate(TABLE_FORMATS)
        ]
        return labelled(label, box(*buttons, classes="bl-buttons"))

    def offer_download(self, name: str, frame: pd.DataFrame, extension: str, marked: Bools | None = None) -> None:
        """Have the browser download a table. In a workbook, the `marked` cells are tinted."""
        with watched(Watch(self._query_progress.show)):
            saved = table_file(frame, extension, marked)
        self.views[0].offer(f"{name}.{extension}", saved.content)
        if saved.remark:
            self.add_note(saved.remark)

    def ask(self, bql: str) -> pd.DataFrame:
        """Run a query, and show its BQL. It answers from the models saved so far, and waits for no analysis."""
        self.record_bql(bql)
        with self.exploration.database.without_waiting():
            return self.exploration.cached_query(bql)

    def run_statements(self, *statements: str) -> None:
        """Change the database. An ANALYZE goes on in the background, and one that is running follows the change."""
        exploration = self.exploration
        job, generator, revision = exploration.job, exploration.generator, exploration.population.revision
        for statement in statements:
            list(exploration.database.connection.run(statement))
            exploration.history.append(statement)
            self._statements.append(statement)
        # It is fitting the table as it was, so it hands its models and the rest of its time to another.
        if job and generator and exploration.population.revision != revision:
            job.cancel()
            job.join()
            left = {"ITERATIONS": job.iterations_left, "SECONDS": job.seconds_left}
            limits = [f"{max(amount, 1):.0f} {unit}" for unit, amount in left.items() if math.isfinite(amount)]
            self.run_statements(f"ANALYZE {quote(generator.name)} FOR {' OR '.join(limits)}")

    def record_bql(self, query: str) -> None:
        """List a query among the BQL that the panel shows."""
        if query not in self._statements:
            self._statements.append(query)

    def record_history(self) -> None:
        """Show how the population and its models came to be."""
        self._statements = list(self.exploration.history)

    def add_note(self, text: str) -> None:
        """Show a remark above the panel's charts, until it is next drawn."""
        self.notes.append(text)

    def select_row(self, rowid: int) -> None:
        """Make one row the selection."""
        self.record_bql(f"SELECT * FROM {self.exploration.table} WHERE {self.exploration.rowid} = {rowid}")
        self.exploration.selected_rowids = [int(rowid)]

    def select_rows(self, rows: str, preview: TableView) -> None:
        """Make the selection the rows that a FROM clause and its WHERE give, and show the first of them."""
        exploration = self.exploration
        exploration.selected_rowids = self.ask(f"ESTIMATE {exploration.rowid} {rows}").iloc[:, 0].tolist()
        is_previewed = exploration.has_rowid_in(exploration.selected_rowids[:_MOST_PREVIEWED])
        first = exploration.query(
            f"SELECT * FROM {exploration.table} WHERE {is_previewed} ORDER BY {exploration.rowid}"
        )
        whole = partial(exploration.selection, flat=True) if len(first) < len(exploration.selected_rowids) else None
        caption = f"{count(len(exploration.selected_rowids), 'row')} selected, and in Python as .selection"
        preview.show(first, caption, whole=whole)

    def analyze(self, n_models: int | None = None, limit: str = "") -> None:
        """Start fitting the generator's models, making it and them first if need be. `limit` is BQL's FOR clause."""
        exploration, generator = self.exploration, self.exploration.generator
        name = quote(generator.name if generator else f"{exploration.population.name}_crosscat")
        n_existing = len(exploration.models.initialized)
        n_models = n_models or n_existing or DEFAULT_MODELS
        if exploration.job is not None:
            return
        if generator is None:
            self.run_statements(f"CREATE GENERATOR IF NOT EXISTS {name} FOR {exploration.quoted_population}")
        if n_models > n_existing:
            self.run_statements(f"INITIALIZE {n_models} MODELS IF NOT EXISTS FOR {name}")
        self.run_statements(f"ANALYZE {name}{limit}")

    def as_click_handler(self, act: Callable[..., object]) -> Callable[..., None]:
        """Wrap `act` as the response to a click: its BQL and errors are shown, and its changes drawn."""

        def respond(*args: Any, **kwargs: Any) -> None:
            # Live charts pause, so that the browser is free to draw the answer.
            self.throttle = RedrawThrottle()
            with self._show_outcome(self._drawn_statements, self._drawn_notes):
                n_changes = len(self.exploration.history)
                act(*args, **kwargs)
                if len(self.exploration.history) > n_changes:
                    self._statements = self._statements[len(self._drawn_statements) :]
                    self.notes = self.notes[len(self._drawn_notes) :]
                    self._draw()
            # Undoing a refused change counts as a change, and a redraw would wipe the message.
            if self.error:
                self._drawn_at = self.exploration.revision
            self.host.refresh()

        return respond

    def update(self) -> None:
        """Redraw the panel if the database has changed."""
        # A running analysis saves often. Panels keep still for it, and redraw when it ends.
        keeps_still = self.needs_models and self._drawn_at is not None and not self.is_empty and self.exploration.job
        if self._drawn_at != self.exploration.revision and not keeps_still:
            self.redraw()
        self._show_job()

    def redraw(self) -> None:
        """Draw the panel again, whether or not anything has changed."""
        with self.exploration.lock:
            # Drawing sets controls, whose observers lead back here.
            if not self.is_acting and self.comm is not None:
                with self._show_outcome([], []):
                    self._draw()

    def show_progress(self) -> None:
        self._show_job()
        if self._lacks_models and self.exploration.models.answering:
            self.redraw()

    def reveal(self) -> None:
        """Show the views although no model has been saved yet."""
        set_visible(self._body, True)

    def close(self) -> None:
        super().close()
        self._clear()

    def _show_job(self) -> None:
        job = self.exploration.job
        set_visible(self._progress, job is not None)
        set_visible(self._offer_to_analyze, self._lacks_models and job is None)
        if job is not None:
            self._progress.show(job)

    def _clear(self) -> None:
        """Empty the views, since what they showed would pass for the answer to the new question."""
        for view in self.views:
            view.show(None)

    def _draw(self) -> None:
        self._drawn_at = self.exploration.revision
        self._lacks_models = self.needs_models and not self.exploration.models.answering
        set_visible(self._body, not self._lacks_models)
        try:
            if self._lacks_models:
                self._clear()
            else:
                if self.needs_models and not self.exploration.models.whole and self.exploration.job is None:
                    self.add_note("The first fit was stopped, so this is rough. In Analyze, Continue goes on with it.")
                self.draw()
        except Error:
            self._clear()
            raise
        finally:
            self._drawn_statements, self._drawn_notes = list(self._statements), list(self.notes)

    @contextmanager
    def _show_outcome(self, statements: Sequence[str], notes: Sequence[str]) -> Iterator[None]:
        """Run a click or a drawing, and then show its BQL and notes, after those given, and any error."""
        with (
            self.exploration.lock,
            self.exploration.database.listen(Listener(self.add_note, on_progress=self._query_progress.show)),
        ):
            self.exploration.click_stopped.clear()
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
                remarks = "\n".join(dict.fromkeys(self.notes))
                self._message.value = paragraph(error, "error") + paragraph(remarks, "note")
                self._bql.value = self.bql and _BQL.format(html.escape(self.bql))
                self.remove_class("bl-busy")


def _as_shown(control: ipywidgets.Widget) -> str:
    if isinstance(control, Choice):
        return "" if control.index is None else control.labels[control.index]
    return format(control.value, getattr(control, "readout_format", ""))
