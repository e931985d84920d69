"""The dot commands that draw, and the heatmap beside a pairwise result."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from bayesloom.engine.bql.dots import DOT_COMMANDS as DOT_COMMANDS
from bayesloom.engine.bql.dots import DotCall, dot_command
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.connection import Connection
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.store.database import quote
from bayesloom.widgets import charts
from bayesloom.widgets.charts.base import AnyChart, is_number
from bayesloom.widgets.charts.heatmap import MOST_NAMES
from bayesloom.widgets.partitions import Partition
from bayesloom.widgets.study import Study

# Each option's reader, which raises ValueError on bad text.
Options = Mapping[str, Callable[[str], Any]]


def _flag(text: str) -> bool:
    return ["false", "0", "no", "off", "true", "1", "yes", "on", ""].index(text.lower()) >= 4


def _number(text: str) -> float:
    if not abs(float(text)) < float("inf"):
        raise ValueError
    return float(text)


def _size(text: str) -> int:
    if not 1 <= float(text) <= 100_000:
        raise ValueError
    return int(float(text))


def _base(text: str) -> float:
    return _number(text or "10")


_AXES: Options = {
    **dict.fromkeys(["xmin", "xmax", "ymin", "ymax"], _number),
    **dict.fromkeys(["xlabel", "ylabel"], str),
    **dict.fromkeys(["xlog", "ylog"], _base),
}
_RELABEL: Options = dict.fromkeys(["table", "label0", "label1"], str)


def _read(call: DotCall, allowed: Options) -> dict[str, Any]:
    read = {}
    for name, text in call.options.items():
        if name not in allowed:
            raise unknown("option", name, allowed, call.offset)
        try:
            read[name] = allowed[name](text)
        except ValueError:
            raise Error(f"{text!r} is not a value that --{name} can take.", call.offset) from None
    return read


def _plot(
    name: str,
    draw: Callable[..., AnyChart],
    allowed: Options | None = None,
    needs_call: bool = False,
    fetch: Callable[[DotCall], pd.DataFrame] = DotCall.query,
) -> None:
    @dot_command(name, takes_query=True)
    def plot(call: DotCall) -> AnyChart:
        options = _read(call, {"title": str, **(allowed or {})})
        frame = fetch(call)
        try:
            return draw(call, frame, **options) if needs_call else draw(frame, **options)
        except Error as error:
            raise Error(error.message, call.offset) from None


def _relabelled_heatmap(call: DotCall, frame: pd.DataFrame, title: str = "", **lookup: str) -> AnyChart:
    """Replace each value of the column `label0` of `table` by that of `label1`."""
    if lookup and frame.shape[1] >= 3:
        if len(lookup) < len(_RELABEL):
            raise Error("To relabel, give all of --table, --label0 and --label1.")
        query = f"SELECT {quote(lookup['label0'])}, {quote(lookup['label1'])} FROM {quote(lookup['table'])}"
        pairs = _asker(call)(query).set_axis(["key", "label"], axis=1).dropna().drop_duplicates("key")
        # Two keys under one label would be merged into one cell.
        labels = pairs["label"].map(str)
        labels = labels.mask(labels.duplicated(keep=False), labels + " (" + pairs["key"].map(str) + ")")
        names, frame = dict(zip(pairs["key"], labels, strict=True)), frame.copy()
        for side in (frame.shape[1] - 3, frame.shape[1] - 2):
            frame.isetitem(side, frame.iloc[:, side].map(lambda key: names.get(key, key)).to_numpy())
    return charts.heatmap(frame, title)


def _pairplot(call: DotCall, frame: pd.DataFrame, title: str = "", population: str | None = None) -> AnyChart:
    if population is not None:
        catalog = call.statement.workspace.catalog
        variables = {variable.name.lower(): variable for variable in catalog.variables(catalog.population(population))}
        frame = frame[[name for name in frame.columns if name.lower() in variables]]
        frame = frame.astype({name: object for name in frame.columns if variables[name.lower()].support is None})
    return charts.pairplot(frame, title)


def _of_model(part: str, call: DotCall) -> pd.DataFrame:
    """The query's result or, given only a generator's name, that part of its first model."""
    if len(call.tokens) != 1:
        return call.query()
    workspace = call.statement.workspace
    generator = workspace.catalog.generator(unquote(call.tokens[0]), call.tokens[0].start_pos)
    model = workspace.ensemble(workspace.catalog.population_of(generator), generator, None).models[0]
    if not hasattr(model, part):
        families = "hmm" if part == "state_path" else "bayes_net, hmm or markov_chain"
        raise Error(f"A {generator.family} generator has no {part.replace('_', ' ')}; use {families}.", call.offset)
    frame: pd.DataFrame = getattr(model, part)()
    if part == "state_path":
        frame = frame.loc[frame["sequence"] == frame["sequence"].iloc[0], ["step", "state"]]
    return frame


def _asker(call: DotCall) -> Callable[[str], Any]:
    return Connection(call.statement.workspace).execute


_plot("scatter", charts.scatter, _AXES)
_plot("interactive_scatter", lambda frame, **options: charts.scatter(frame, **options).interactive(), _AXES)
_plot("density", charts.density, {**_AXES, "shade": _flag, "rug": _flag})
_plot("histogram_numerical", charts.histogram, {**_AXES, "normed": _flag})
_plot("histogram_nominal", charts.count_chart, {"normed": _flag})
_plot("bar", charts.bar_chart)
_plot("interactive_bar", charts.bar_chart)
_plot("barh", partial(charts.bar_chart, horizontal=True))
_plot("heatmap", _relabelled_heatmap, _RELABEL, needs_call=True)
_plot("clustermap", _relabelled_heatmap, _RELABEL, needs_call=True)
_plot("interactive_heatmap", _relabelled_heatmap, _RELABEL, needs_call=True)
_plot("interactive_pairplot", _pairplot, {"population": str}, needs_call=True)
_plot("network", charts.network_chart, fetch=partial(_of_model, "edges"))
_plot("transitions", charts.transition_chart, fetch=partial(_of_model, "edges"))
_plot("state_path", charts.state_path_chart, fetch=partial(_of_model, "state_path"))


@dot_command("diagnostics")
def diagnostics(call: DotCall) -> AnyChart:
    _read(call, {})
    if len(call.words) != 1:
        raise Error("Name one generator, as in .diagnostics g.", call.offset)
    found = Connection(workspace := call.statement.workspace).diagnostics(call.words[0])
    if found.advice:
        workspace.on_note(found.advice)
    return charts.diagnostics_chart(found)


@dot_command("render_crosscat")
def render_crosscat(call: DotCall) -> AnyChart:
    sizes = dict.fromkeys(["subsample", "width", "height", "xticklabelsize", "yticklabelsize"], _size)
    options = _read(call, {**sizes, "rowlabels": str, "variable": str, "progress": _flag})
    words = [word for word in call.words if not word.startswith("--")]
    if len(words) != 2 or not words[1].isdecimal():
        raise Error("Name a generator and one of its models, as in .render_crosscat g 0.", call.offset)
    workspace = call.statement.workspace
    generator = workspace.catalog.generator(words[0], call.offset)
    study = Study(Connection(workspace), workspace.catalog.population_of(generator).name)
    study.generator_name, table = generator.name, study.population.table
    try:
        partition = Partition(study, study.ask, int(words[1]))
    except Error as error:
        raise Error(error.message, call.offset) from None
    views = list(partition.members)
    if variable := options.pop("variable", None):
        variable = workspace.tables.column(table, variable, call.offset)
        if not (views := [view for view in views if variable in partition.members[view]]):
            raise Error(f"Column {variable!r} is not modelled.", call.offset)
    labels = workspace.tables.column(table, options.pop("rowlabels"), call.offset) if "rowlabels" in options else None
    options.pop("progress", None)
    # BayesDB gave these in inches, and no chart is a few pixels wide.
    options |= {side: options[side] * 72 for side in ("width", "height") if options.get(side, 72) < 72}
    if "subsample" in options:
        options["n_rows"] = options.pop("subsample")
    title = f"Model {words[1]} of {generator.name}"
    return partition.chart(views, title, row_labels=labels or study.name_column, **options)


def pairwise_heatmap(result: pd.DataFrame, size: int) -> AnyChart | None:
    """A heatmap of a result's first number for pairs of variables or rows; None for any other result."""
    names = list(result.columns)
    for pair in (["name0", "name1"], ["rowid0", "rowid1"]):
        start = names.index(pair[0]) if pair[0] in names else len(names)
        amounts = [place for place in range(start + 2, len(names)) if is_number(result.iloc[:, place])]
        if names[start : start + 2] == pair and amounts and len(result) > 1:
            cells = result.iloc[:, [start, start + 1, amounts[0]]]
            if max(cells.iloc[:, side].nunique() for side in (0, 1)) <= MOST_NAMES // 2:
                return charts.heatmap(cells, size=size)
    return None
