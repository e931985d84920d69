"""Expressions about values: how probable they are, and which is most probable."""

from functools import reduce

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.bql.given import Given, read_event
from bayesloom.engine.bql.reader import Reader, expression, extract
from bayesloom.engine.bql.scope import Argument, Batch, Evaluate, Scope
from bayesloom.engine.bql.sources.base import Context
from bayesloom.engine.bql.syntax import Group, spelling
from bayesloom.engine.errors import Error, located
from bayesloom.engine.inference.conditions import Cells, encode_given, select
from bayesloom.engine.inference.densities import event_probability, log_density, surprisals
from bayesloom.engine.inference.prediction import Prediction, checked_confidence, predict
from bayesloom.engine.protocol import all_of
from bayesloom.engine.running.progress import steps


def _log_densities(batch: Batch, targets: Cells, given: Given, cells: Cells) -> Floats:
    """Of `targets` for each entry, given both the clause and further `cells` of its row."""
    values, n_variables = np.full(len(batch.keys), np.nan), len(given.subject.variables)
    for places, conditions, event, _ in given.cases(batch, {**cells, **given.cells(batch, targets)}):
        with given.excusing():
            values[places] = log_density(batch.ensemble, n_variables, select(targets, places), conditions, event)
    return values


def _on_scale(opening: str, evaluate: Evaluate) -> Evaluate:
    def exponential(batch: Batch) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(evaluate(batch)))

    return evaluate if opening.startswith("LOG") else exponential


def read_values(reader: Reader, group: Group) -> dict[int, Argument]:
    """Read `(a = 1, b = 2)`."""
    listed = Given(reader.subject)
    listed.add(reader, group)
    if listed.ranges or listed.bare != [] or listed.rowid:
        raise Error("Expected values here, as in (a = 1, b = 2). PROBABILITY OF takes ranges.", group.open.start_pos)
    return listed.values


@expression("[LOG] PROBABILITY DENSITY", clauses=["OF VALUE <value>"])
def probability_density(reader: Reader) -> Evaluate:
    reader.expect("OF")
    if reader.sees("VALUE") and spelling(reader.peek(1)) != "=":
        return _on_scale(reader.opening, _density_of_value(reader))
    if reader.sees("("):
        targets = read_values(reader, reader.group())
    else:
        variable = reader.variable()
        reader.expect("=")
        targets = {variable: reader.term()}
    given, variables = Given.read(reader), reader.subject.variables
    given.require_values(reader.start)
    given.require_apart(targets, reader.start)

    def evaluate(batch: Batch) -> Floats:
        cells = {}
        for variable, argument in targets.items():
            with located(argument.offset):
                cells[variable] = encode_given(variables[variable], batch.values(argument), must_be_known=False)
        is_null = reduce(np.logical_or, map(np.isnan, cells.values()))
        return np.where(is_null, np.nan, _log_densities(batch, cells, given, {}))

    return _on_scale(reader.opening, evaluate)


def _density_of_value(reader: Reader) -> Evaluate:
    """NULL for a variable that is given, or that cannot have such a value."""
    reader.opening += " OF VALUE"
    reader.require(Context.VARIABLE)
    reader.expect("VALUE")
    value, given, variables = reader.term(), Given.read(reader), reader.subject.variables
    given.require_values(reader.start)

    def evaluate(batch: Batch) -> Floats:
        values, densities = batch.values(value), np.full(len(batch.keys), np.nan)
        for place, variable in steps(list(enumerate(batch.keys.tolist()))):
            try:
                cell = encode_given(variables[variable], values.iloc[[place % len(values)]], must_be_known=False)
            except Error:
                continue
            if variable not in given.named and not np.isnan(cell[0]):
                densities[place] = _log_densities(batch, {variable: cell}, given, {})[place]
        return densities

    return evaluate


@expression("[LOG] PREDICTIVE PROBABILITY", "SURPRISAL")
def predictive_probability(reader: Reader) -> Evaluate:
    reader.require(Context.ROW)
    reader.expect("OF")
    listed, is_surprisal = reader.variables(), reader.opening == "SURPRISAL"
    takes_rest = is_surprisal and listed is not None and not reader.sees("GIVEN")
    if takes_rest and listed and len(listed) == 1:
        return _surprisal_of_cell(reader.scope, listed[0])
    given, everything = Given.read(reader), range(len(reader.subject.variables))
    if listed is None and given.bare is None:
        raise Error("Only one side can be *, which means all the other variables.", reader.start)
    targets = listed or [j for j in everything if j not in given.named]
    given.require_apart(targets, reader.start)
    others = [j for j in everything if j not in targets and j not in given.named]
    conditions = given.bare = others if takes_rest or given.bare is None else given.bare

    def evaluate(batch: Batch) -> Floats:
        cells = batch.cells(targets)
        is_null = reduce(np.logical_and, map(np.isnan, cells.values()), np.array(True))
        return np.where(is_null, np.nan, _log_densities(batch, cells, given, batch.cells(conditions)))

    def mean_surprisal(batch: Batch) -> Floats:
        return np.asarray(-batch.ensemble.weights @ [evaluate(alone) for alone in batch.by_model()])

    return mean_surprisal if is_surprisal else _on_scale(reader.opening, evaluate)


def _surprisal_of_cell(scope: Scope, target: int) -> Evaluate:
    targets, n_variables = scope.surprising, len(scope.subject.variables)
    if target not in targets:
        targets.append(target)

    def of_all_targets(batch: Batch) -> Floats:
        return surprisals(batch.ensemble, n_variables, batch.cells(range(n_variables)), targets)

    return lambda batch: batch.shared("surprisals", lambda: of_all_targets(batch))[:, targets.index(target)]


@expression("PROBABILITY OF")
def probability(reader: Reader) -> Evaluate:
    if not reader.sees("("):
        raise Error("Write PROBABILITY OF (a > 1 AND b = 'x'), or PROBABILITY DENSITY OF a = 1.", reader.start)
    group, inner = reader.group(), Scope(reader.scope.source)
    claim = extract(inner, group.items)
    if inner.columns and _names_no_variable(reader, group):
        return _share_of_models(reader, inner, Argument(reader.start, reader.subject.compiler.expression(claim)))
    formula, given, variables = read_event(reader, group.items), Given.read(reader), reader.subject.variables
    given.require_values(reader.start)
    comparisons = list(dict.fromkeys(comparison for _, term in formula for comparison in term))
    targets = {comparison.variable for comparison in comparisons}

    def evaluate(batch: Batch) -> Floats:
        values, ensemble = np.full(len(batch.keys), np.nan), batch.ensemble
        for places, cells, event, regions in given.cases(batch, given.cells(batch, targets), comparisons):
            events = {c: {c.variable: found} for c in comparisons if (found := regions(c)) is not None}
            if len(events) == len(comparisons):
                terms = [(sign, all_of(events[comparison] for comparison in term)) for sign, term in formula]
                with given.excusing():
                    values[places] = event_probability(ensemble, variables, terms, cells, event)
        return values

    return evaluate


def _names_no_variable(reader: Reader, group: Group) -> bool:
    """An event starts with a variable, even if it is compared with a model expression."""
    first = group.items[0]
    if isinstance(first, Group):
        return not first.items or _names_no_variable(reader, first)
    return spelling(first).lower() not in reader.subject.positions and not str(first).startswith('"')


def _share_of_models(reader: Reader, inner: Scope, claim: Argument) -> Evaluate:
    reader.require(Context.CONSTANT, Context.VARIABLE, Context.VARIABLE_PAIR)
    holds = Argument(claim.offset, ["(", *(claim.items or ()), ")::BOOLEAN::DOUBLE"])

    def evaluate(batch: Batch) -> Floats:
        verdicts = [inner.answer(alone).values(holds).to_numpy(np.float64) for alone in batch.by_model()]
        return np.asarray(batch.ensemble.weights @ np.array(verdicts)).round(12)

    return evaluate


def predicted(
    batch: Batch, target: int, interval: float | None = None, only_blanks: bool = False, is_rated: bool = True
) -> Prediction:
    """NaN where `only_blanks` leaves a row out. A number's confidence is worked out only if it `is_rated`."""
    subject = batch.source.subject

    def compute() -> Prediction:
        cells = batch.cells(range(len(subject.variables)))
        places = np.flatnonzero(~np.isfinite(cells[target])) if only_blanks else np.arange(len(batch.keys))
        tolerance = subject.tolerance(target) if is_rated else 0.0
        result = np.full((len(Prediction._fields), len(batch.keys)), np.nan)
        chosen = select(cells, places) if only_blanks else cells
        result[:, places] = predict(batch.ensemble, subject.variables, chosen, target, tolerance, interval)
        return Prediction(*result)

    return batch.shared(("prediction", target, interval, only_blanks, is_rated), compute)


def confident_values(batch: Batch, target: int, least: float, only_blanks: bool = False) -> Floats:
    """Encoded predictions; NaN where one is less sure than `least`."""
    if only_blanks and np.isfinite(batch.cells([target])[target]).all():
        # A query needs models even if it has no blank to fill.
        _ = batch.ensemble
        return np.full(1, np.nan)
    values, confidence, _, _ = predicted(batch, target, only_blanks=only_blanks, is_rated=least > 0)
    return np.where(confidence >= least, values, np.nan)


def read_confidence(reader: Reader) -> float:
    """Read `[WITH CONFIDENCE p]`."""
    if not reader.accept("WITH CONFIDENCE"):
        return 0.0
    with located(reader.offset):
        return checked_confidence(reader.number("The confidence"))


@expression("PREDICT", then="<value>", clauses=["WITH CONFIDENCE"])
def prediction(reader: Reader) -> Evaluate:
    if not reader.scope.is_inferring:
        raise Error("PREDICT belongs in a query that starts INFER EXPLICIT.", reader.start)
    target = reader.variable()
    least = read_confidence(reader)
    # Predictions are exact, so they need no samples.
    reader.samples(0)
    return lambda batch: reader.subject.variables[target].decode(confident_values(batch, target, least))
