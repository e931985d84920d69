"""The dot commands that draw, and the heatmap beside a pairwise result."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_args, get_type_hints

import pandas as pd

from bayesloom.engine.bql.dot_registry import DotCall, dot_command
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error, located, unknown
from bayesloom.engine.facade import DatabaseFacade, quote
from bayesloom.widgets import charts
from bayesloom.widgets.charts.axes import LogBase
from bayesloom.widgets.charts.base import PLOT_COMMANDS, AnyChart
from bayesloom.widgets.charts.heatmap import MOST_NAMES, pairs_in
from bayesloom.widgets.exploration import Exploration
from bayesloom.widgets.partitions import ClusterQueries

_FLAGS = dict.fromkeys(["", "true", "1", "yes", "on"], True) | dict.fromkeys(["false", "0", "no", "off"], False)


def _read_number(text: str) -> float:
    if not abs(float(text)) < float("inf"):
        raise ValueError
    return float(text)


def _read_size(text: str) -> int:
    if not 1 <= float(text) <= 100_000:
        raise ValueError
    return int(float(text))


# How an option of each type is read.
_READERS: dict[Any, Callable[[str], Any]] = {
    str: str,
    bool: lambda text: _FLAGS[text.lower()],
    int: _read_size,
    float: _read_number,
    LogBase: lambda text: _read_number(text or "10"),
}


def _options_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The type of each parameter that has a default, and of each key of a `**options: Unpack[...]`."""
    options: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            options |= get_type_hints(get_args(parameter.annotation)[0], include_extras=True)
        elif parameter.default is not parameter.empty:
            options[name] = parameter.annotation
    return options


def _read_options(call: DotCall, allowed: Mapping[str, Any]) -> dict[str, Any]:
    options = {}
    for name, text in call.options.items():
        if name not in allowed:
            raise unknown("option", name, allowed, call.offset)
        try:
            options[name] = _READERS[allowed[name]](text)
        except (KeyError, ValueError):
            raise Error(f"{text!r} is not a value that --{name} can take.", call.offset) from None
    return options


def _own_query(call: DotCall, bql: str) -> pd.DataFrame:
    """Run a query that the command has written. The user never saw its text, so an error points at the command."""
    try:
        return DatabaseFacade.for_dot_command(call).query(bql)
    except Error as error:
        raise Error(error.message, call.offset) from None


def _fetch_relabelled(call: DotCall, table: str = "", label0: str = "", label1: str = "") -> pd.DataFrame:
    """The query's pairs, with each value of the column `label0` of `table` replaced by that of `label1`."""
    frame = call.query()
    if not (table or label0 or label1) or frame.shape[1] < 3:
        return frame
    if not (table and label0 and label1):
        raise Error("To relabel, give all of --table, --label0 and --label1.", call.offset)
    pairs = _own_query(call, f"SELECT {quote(label0)}, {quote(label1)} FROM {quote(table)}")
    pairs = pairs.set_axis(["key", "label"], axis=1).dropna().drop_duplicates("key")
    # Two keys under one label would be merged into one cell.
    labels = pairs["label"].map(str)
    labels = labels.mask(labels.duplicated(keep=False), labels + " (" + pairs["key"].map(str) + ")")
    names = dict(zip(pairs["key"], labels, strict=True))
    for side in (frame.shape[1] - 3, frame.shape[1] - 2):
        frame.isetitem(side, frame.iloc[:, side].map(lambda key: names.get(key, key)).to_numpy())
    return frame


def _fetch_variables(call: DotCall, population: str = "") -> pd.DataFrame:
    """The query's columns; with a population, only its variables, and those that are labels as such."""
    frame, database = call.query(), DatabaseFacade.for_dot_command(call)
    if not population:
        return frame
    variables = {variable.name.lower(): variable for variable in database.variables(population)}
    frame = frame[[name for name in frame.columns if name.lower() in variables]]
    return frame.astype({name: object for name in frame.columns if variables[name.lower()].support is None})


def _fetch_model_part(part: str, call: DotCall) -> pd.DataFrame:
    """The query's result or, given only a generator's name, that part of its first model."""
    if len(call.tokens) != 1:
        return call.query()
    database = DatabaseFacade.for_dot_command(call)
    generator = database.generator(unquote(call.tokens[0]), call.tokens[0].start_pos)
    with located(call.offset):
        frame = database.list_first_model(generator.name, part)
    if part == "states":
        frame = frame.loc[frame["sequence"] == frame["sequence"].iloc[0], ["step", "state"]]
    return frame


def _fetch_check(call: DotCall) -> pd.DataFrame:
    """The query's result or, given only a population's or a generator's name, its check."""
    if len(call.tokens) != 1:
        return call.query()
    return _own_query(call, f"CHECK MODELS OF {quote(unquote(call.tokens[0]))}")


# The charts whose data is more than their query's result.
_FETCHERS: dict[Callable[..., AnyChart], Callable[..., pd.DataFrame]] = {
    charts.check_chart: _fetch_check,
    charts.heatmap: _fetch_relabelled,
    charts.pairplot: _fetch_variables,
    charts.network_chart: partial(_fetch_model_part, "edges"),
    charts.transition_chart: partial(_fetch_model_part, "edges"),
    charts.state_path_chart: partial(_fetch_model_part, "states"),
}


def _plot_options(draw: Callable[..., AnyChart]) -> dict[str, Any]:
    return _options_of(draw) | _options_of(_FETCHERS.get(draw, DotCall.query))


def _plot(draw: Callable[..., AnyChart], fixed: dict[str, Any], call: DotCall) -> AnyChart:
    fetch = _FETCHERS.get(draw, DotCall.query)
    options = _read_options(call, _plot_options(draw))
    with located(call.offset):
        frame = fetch(call, **{name: options.pop(name) for name in _options_of(fetch) if name in options})
        return draw(frame, **fixed | options)


for _name, (_draw, _fixed) in PLOT_COMMANDS.items():
    dot_command(_name, takes_query=True, options=_plot_options(_draw))(partial(_plot, _draw, _fixed))


@dot_command("diagnostics")
def diagnostics(call: DotCall) -> AnyChart:
    _read_options(call, {})
    if len(call.words) != 1:
        raise Error("Name one generator, as in .diagnostics g.", call.offset)
    database = DatabaseFacade.for_dot_command(call)
    found = database.connection.diagnostics(call.words[0])
    if found.advice:
        database.notify(found.advice)
    return charts.diagnostics_chart(found)


_RENDERING_SIZES = dict.fromkeys(["subsample", "width", "height", "xticklabelsize", "yticklabelsize"], int)
_RENDERING_OPTIONS = {**_RENDERING_SIZES, "rowlabels": str, "variable": str, "progress": bool}


@dot_command("render_crosscat", options=_RENDERING_OPTIONS)
def render_crosscat(call: DotCall) -> AnyChart:
    options = _read_options(call, _RENDERING_OPTIONS)
    words = [word for word in call.words if not word.startswith("--")]
    if len(words) != 2 or not words[1].isdecimal():
        raise Error("Name a generator and one of its models, as in .render_crosscat g 0.", call.offset)
    database = DatabaseFacade.for_dot_command(call)
    generator = database.generator(words[0], call.offset)
    exploration = Exploration(database, generator.population)
    exploration.generator_name, table = generator.name, exploration.population.table
    queries = ClusterQueries(exploration, partial(_own_query, call), int(words[1]))
    views = list(queries.members)
    if variable := options.pop("variable", None):
        variable = database.column_name(table, variable, call.offset)
        if not (views := [view for view in views if variable in queries.members[view]]):
            raise Error(f"Column {variable!r} is not modelled.", call.offset)
    labels = database.column_name(table, options.pop("rowlabels"), call.offset) if "rowlabels" in options else None
    options.pop("progress", None)
    # BayesDB gave these in inches, and no chart is a few pixels wide.
    options |= {side: options[side] * 72 for side in ("width", "height") if options.get(side, 72) < 72}
    if "subsample" in options:
        options["n_rows"] = options.pop("subsample")
    title = f"Model {words[1]} of {generator.name}"
    return queries.chart(views, title, row_labels=labels or exploration.name_column, **options)


def pairwise_heatmap(result: pd.DataFrame, size: int) -> AnyChart | None:
    """A heatmap of a result's first number for pairs of variables or rows; None for any other result."""
    if (cells := pairs_in(result)) is None or len(cells) < 2:
        return None
    is_small = max(cells.iloc[:, side].nunique() for side in (0, 1)) <= MOST_NAMES // 2
    return charts.heatmap(cells, size=size) if is_small else None
