"""Fitting models, and seeing whether they have settled."""

from collections.abc import Sequence

import ipywidgets

from bayesloom.engine.families import has_views
from bayesloom.engine.inference.checking import MOST_CHECKED_COLUMNS
from bayesloom.engine.store.quoting import quote
from bayesloom.widgets.charts.checks import check_chart
from bayesloom.widgets.charts.diagnostics import diagnostics_chart
from bayesloom.widgets.controls import Choice, Question, box, button, named, set_visible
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
        self._generator.observe(lambda change: setattr(self.study, "generator_name", change.new), "value")
        self._generator_field = self.field("Generator", self._generator)
        self._start = button("Start", self._press_start, primary=True, icon="play")
        self._question = Question()
        self._continue = button("Continue", self.resume, primary=True, icon="forward")
        self._chart = self.view(ChartView("diagnostics"))
        self._misfits = self.view(ChartView("check"))
        self._n_existing = 0
        fields = [self.field("Models", self.n_models, False), self.field("Time", self.seconds, False)]
        return [
            box(self._generator_field, *fields, self._continue, self._start, classes="bl-controls"),
            self._question,
            self._chart,
            self._misfits,
        ]

    def start(self) -> None:
        """Fit new models, in place of any that there are."""

        def start() -> None:
            n_models = self.n_models.value
            if (generator := self.study.generator) and self.study.catalog.models(generator):
                self.run(f"DROP MODELS FROM {quote(generator.name)}")
            self.analyze(n_models, self._limit(""))

        self.action(start)()

    def resume(self) -> None:
        """Fit the models further, and add any that are wanted."""
        is_whole = self._n_whole >= self.n_models.value
        limit = self._limit(f" FOR {_MORE_ITERATIONS} ITERATIONS" if is_whole else "")
        self.action(self.analyze)(self.n_models.value, limit)
        self._show_buttons()

    def wait(self) -> None:
        """Block until the analysis ends."""
        if job := self.study.job:
            job.wait()

    def draw(self) -> None:
        study, generator = self.study, self.study.generator
        self.record_history()
        self._question.dismiss()
        self._generator.offer(named(known.name for known in study.generators))
        set_visible(self._generator_field, len(study.generators) > 1)
        self._generator.value = generator and generator.name
        n_existing = len(study.catalog.models(generator)) if generator else 0
        if n_existing and n_existing != self._n_existing:
            self.n_models.value = self._n_existing = n_existing
        self._show_buttons()
        misfits = None
        if job := study.job:
            self._chart.show(job_chart(job))
        elif generator and has_views(generator) and study.fitted_models:
            self.record(f".diagnostics {quote(generator.name)}")
            with study.connection.workspace.jobs.without_waiting():
                diagnostics = study.connection.diagnostics(generator.name)
            self._chart.show(diagnostics_chart(diagnostics, columns=3))
            if len(study.variables) <= MOST_CHECKED_COLUMNS:
                misfits = self.ask(f"CHECK MODELS OF {study.modelled}")
            self.note(self._shortfall() or diagnostics.advice or "The models are ready, and agree well enough.")
        else:
            self._chart.show(None)
        self._misfits.show(None if misfits is None or misfits.empty else check_chart(misfits, rows=6))

    def update(self) -> None:
        # A job that is stopped before it saves anything leaves the revision as it was.
        if self._start.disabled and self.study.job is None:
            self.redraw()
        super().update()

    def show_progress(self) -> None:
        super().show_progress()
        self._show_buttons()
        if job := self.study.job:
            self.pace.draw(lambda: self._chart.show(job_chart(job)))

    def _press_start(self) -> None:
        """Models can be hours of work, so discarding them is confirmed."""
        if n_models := len(self.study.saved_models):
            self._question.confirm(
                f"Discard {count(n_models, 'fitted model')}, and start again?", "Discard", self.start
            )
        else:
            self.start()

    @property
    def _n_whole(self) -> int:
        """How many models have had all of their first fit."""
        statuses = self.study.catalog.models(generator) if (generator := self.study.generator) else {}
        return sum(status.iterations > 0 for status in statuses.values())

    def _shortfall(self) -> str:
        if not self._n_whole:
            return "The first fit was stopped, so the models are rough. Continue goes on from there."
        is_short = self._n_whole < self._n_existing
        return f"{self._n_whole} of {self._n_existing} models are fitted. Continue fits the others." * is_short

    def _show_buttons(self) -> None:
        is_fitted = bool(self.study.saved_models)
        self._start.disabled = self._continue.disabled = self.study.job is not None
        self._start.description = "Start afresh" if is_fitted else "Start"
        (self._start.remove_class if is_fitted else self._start.add_class)("bl-primary")
        set_visible(self._continue, is_fitted)

    def _limit(self, otherwise: str) -> str:
        return f" FOR {self.seconds.value} SECONDS" if self.seconds.value else otherwise
