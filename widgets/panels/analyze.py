"""Fitting models, and seeing whether they have settled."""

from collections.abc import Sequence

import ipywidgets

from bayesloom.engine.facade import quote
from bayesloom.engine.inference.checking import MOST_CHECKED_COLUMNS
from bayesloom.widgets.charts.checks import check_chart
from bayesloom.widgets.charts.diagnostics import diagnostics_chart
from bayesloom.widgets.controls import Choice, Prompt, as_options, box, button, set_visible
from bayesloom.widgets.live import job_chart
from bayesloom.widgets.panels.base import DEFAULT_MODELS, Panel
from bayesloom.widgets.text import count
from bayesloom.widgets.views import ChartView

_BUDGETS = [
    ("One full fit", 0),
    *((f"{seconds} seconds", seconds) for seconds in (5, 15, 30)),
    ("1 minute", 60),
    *((f"{minutes} minutes", 60 * minutes) for minutes in (5, 15, 60)),
]
_MORE_ITERATIONS = 20


class AnalyzePanel(Panel):
    """Fits models, and shows whether they have settled and where they differ from the data.

    Attributes
    ----------
    n_models : widget
        How many models to fit.
    seconds : widget
        The time limit: 5, 15, 30, 60, 300, 900 or 3600; or 0 for one full fit.
    """

    place = 20
    title = "Analyze"
    blurb = (
        "Each model is one plausible account of the table. More models give steadier answers; more time, sharper ones."
    )
    needs_models = False

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.n_models = ipywidgets.BoundedIntText(DEFAULT_MODELS, min=1, max=1024)
        self.seconds = Choice(_BUDGETS)
        self._generator = Choice()
        self._generator.observe(lambda change: setattr(self.exploration, "generator_name", change.new), "value")
        self._generator_field = self.make_field("Generator", self._generator)
        self._start = button("Start", self._press_start, primary=True, icon="play")
        self._prompt = Prompt()
        self._continue = button("Continue", self.resume, primary=True, icon="forward")
        self._chart = self.add_view(ChartView("diagnostics"))
        self._misfits = self.add_view(ChartView("check"))
        self._n_existing = 0
        fields = [self.make_field("Models", self.n_models, False), self.make_field("Time", self.seconds, False)]
        return [
            box(self._generator_field, *fields, self._continue, self._start, classes="bl-controls"),
            self._prompt,
            self._chart,
            self._misfits,
        ]

    def start(self) -> None:
        """Start fitting `n_models` new models in the background. Earlier ones are discarded, without asking."""

        def start() -> None:
            n_models = self.n_models.value
            if (generator := self.exploration.generator) and self.exploration.models.initialized:
                self.run_statements(f"DROP MODELS FROM {quote(generator.name)}")
            self.analyze(n_models, self._limit_clause(""))

        self.as_click_handler(start)()

    def resume(self) -> None:
        """Fit the models further in the background, adding new ones if there are fewer than `n_models`."""
        is_whole = len(self.exploration.models.whole) >= self.n_models.value
        limit = self._limit_clause(f" FOR {_MORE_ITERATIONS} ITERATIONS" if is_whole else "")
        self.as_click_handler(self.analyze)(self.n_models.value, limit)
        self._show_buttons()

    def wait(self) -> None:
        """Block until the analysis ends. If it has failed, its error is raised."""
        if job := self.exploration.job:
            job.wait()

    def draw(self) -> None:
        exploration, generator = self.exploration, self.exploration.generator
        self.record_history()
        self._prompt.dismiss()
        self._generator.offer(as_options(known.name for known in exploration.generators))
        set_visible(self._generator_field, len(exploration.generators) > 1)
        self._generator.value = generator and generator.name
        n_existing = len(exploration.models.initialized)
        if n_existing and n_existing != self._n_existing:
            self.n_models.value = self._n_existing = n_existing
        self._show_buttons()
        misfits = None
        if job := exploration.job:
            self._chart.show(job_chart(job))
        elif generator and generator.has_views and exploration.models.answering:
            self.record_bql(f".diagnostics {quote(generator.name)}")
            with exploration.database.without_waiting():
                diagnostics = exploration.database.connection.diagnostics(generator.name)
            self._chart.show(diagnostics_chart(diagnostics, columns=3))
            if len(exploration.variables) <= MOST_CHECKED_COLUMNS:
                misfits = self.ask(f"CHECK MODELS OF {exploration.model_source}")
            self.add_note(self._shortfall() or diagnostics.advice or "The models are ready, and agree well enough.")
        else:
            self._chart.show(None)
        self._misfits.show(None if misfits is None or misfits.empty else check_chart(misfits, rows=6))

    def update(self) -> None:
        # A job that is stopped before it saves anything leaves the revision as it was.
        if self._start.disabled and self.exploration.job is None:
            self.redraw()
        super().update()

    def show_progress(self) -> None:
        super().show_progress()
        self._show_buttons()
        if (job := self.exploration.job) and self._chart.chart is None:
            # The first chart is what the user is waiting for, so it goes out as soon as there is one.
            self._chart.show(job_chart(job))
        elif job:
            self.throttle.draw(lambda: self._chart.show(job_chart(job)))

    def _press_start(self) -> None:
        """Start, but ask first if that would discard models, which can be hours of work."""
        if n_models := len(self.exploration.models.saved):
            self._prompt.confirm(f"Discard {count(n_models, 'fitted model')}, and start again?", "Discard", self.start)
        else:
            self.start()

    def _shortfall(self) -> str:
        """A note if some models have not had all of their first fit."""
        if not (n_whole := len(self.exploration.models.whole)):
            return "The first fit was stopped, so the models are rough. Continue goes on from there."
        is_short = n_whole < self._n_existing
        return f"{n_whole} of {self._n_existing} models are fitted. Continue fits the others." if is_short else ""

    def _show_buttons(self) -> None:
        is_fitted = bool(self.exploration.models.saved)
        self._start.disabled = self._continue.disabled = self.exploration.job is not None
        self._start.description = "Start afresh" if is_fitted else "Start"
        (self._start.remove_class if is_fitted else self._start.add_class)("bl-primary")
        set_visible(self._continue, is_fitted)

    def _limit_clause(self, otherwise: str) -> str:
        return f" FOR {self.seconds.value} SECONDS" if self.seconds.value else otherwise
