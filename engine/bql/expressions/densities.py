"""Expressions about values: how probable they are, and which is most probable."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.bql.given_clause import GivenClause, read_event
from bayesloom.engine.bql.items import Brackets, word_of
from bayesloom.engine.bql.query_reader import QueryReader, expression, extract_expressions
from bayesloom.engine.bql.scope import EntryBatch, Evaluate, QueryScope, SqlArgument
from bayesloom.engine.bql.sources.base import QueryContext
from bayesloom.engine.errors import Error, located
from bayesloom.engine.inference.conditions import Cells, encode_given, select, unseen_label_caution
from bayesloom.engine.inference.densities import event_probability, log_density, surprisals
from bayesloom.engine.inference.prediction import Prediction, checked_confidence, predict
from bayesloom.engine.protocol import all_of
from bayesloom.engine.running.progress import steps


def _log_densities(batch: EntryBatch, targets: Cells, given: GivenClause, cells: Cells) -> Floats:
    """The log density of `targets` for each entry, given both the clause and further `cells` of its row."""
    values, n_variables = np.full(len(batch.keys), np.nan), len(given.population.variables)
    for places, conditions, event, _ in given.group_entries(batch, {**cells, **given.cells(batch, targets)}):
        with given.tolerate_impossible():
            values[places] = log_density(batch.ensemble, n_variables, select(targets, places), conditions, event)
    return values


def _exponentiate_unless_log(opening: str, evaluate: Evaluate) -> Evaluate:
    def exponential(batch: EntryBatch) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(evaluate(batch)))

    return evaluate if opening.startswith("LOG") else exponential


def _report_unseen_labels(reader: QueryReader, variable: int, arguments: Iterable[SqlArgument]) -> None:
    """Only labels that were typed are checked. Those that a query reads from rows may well be new."""
    typed = [argument.value for argument in arguments if argument.items is None]
    if caution := unseen_label_caution(reader.population.variables[variable], typed):
        reader.population.workspace.notify(caution)


def read_values(reader: QueryReader, group: Brackets) -> dict[int, SqlArgument]:
    """Read `(a = 1, b = 2)`."""
    listed = GivenClause(reader.population)
    listed.add(reader, group)
    if listed.ranges or listed.unvalued != [] or listed.rowid:
        raise Error("Expected values here, as in (a = 1, b = 2). PROBABILITY OF takes ranges.", group.open.start_pos)
    return listed.values


@expression("[LOG] PROBABILITY DENSITY", clauses=["OF VALUE <value>"])
def probability_density(reader: QueryReader) -> Evaluate:
    """`PROBABILITY DENSITY OF a = 1 [GIVEN (conditions)]`, or `OF (a = 1, b = 2)`, or `OF VALUE 1`."""
    reader.expect("OF")
    if reader.sees("VALUE") and word_of(reader.peek(1)) != "=":
        return _exponentiate_unless_log(reader.opening, _density_of_value(reader))
    if reader.sees("("):
        targets = read_values(reader, reader.group())
    else:
        variable = reader.variable()
        reader.expect("=")
        targets = {variable: reader.term()}
    given, variables = GivenClause.read(reader), reader.population.variables
    given.require_values(reader.start)
    given.require_disjoint(targets, reader.start)
    for variable, argument in targets.items():
        _report_unseen_labels(reader, variable, [argument])

    def evaluate(batch: EntryBatch) -> Floats:
        cells = {}
        for variable, argument in targets.items():
            with located(argument.offset):
                cells[variable] = encode_given(variables[variable], batch.values(argument), must_be_known=False)
        is_null = reduce(np.logical_or, map(np.isnan, cells.values()))
        return np.where(is_null, np.nan, _log_densities(batch, cells, given, {}))

    return _exponentiate_unless_log(reader.opening, evaluate)


def _density_of_value(reader: QueryReader) -> Evaluate:
    """Read `VALUE v`. Its density is NULL for a variable that is given, or that cannot have such a value."""
    reader.opening += " OF VALUE"
    reader.require_context(QueryContext.VARIABLE)
    reader.expect("VALUE")
    value, given, variables = reader.term(), GivenClause.read(reader), reader.population.variables
    given.require_values(reader.start)

    def evaluate(batch: EntryBatch) -> Floats:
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
def predictive_probability(reader: QueryReader) -> Evaluate:
    """`PREDICTIVE PROBABILITY OF variables [GIVEN (conditions)]`: the density of a row's own cells."""
    reader.require_context(QueryContext.ROW)
    reader.expect("OF")
    listed, is_surprisal = reader.variables(), reader.opening == "SURPRISAL"
    takes_rest = is_surprisal and listed is not None and not reader.sees("GIVEN")
    if takes_rest and listed and len(listed) == 1:
        return _surprisal_of_cell(reader.scope, listed[0])
    given, everything = GivenClause.read(reader), range(len(reader.population.variables))
    if listed is None and given.unvalued is None:
        raise Error("Only one side can be *, which means all the other variables.", reader.start)
    targets = listed or [j for j in everything if j not in given.named]
    given.require_disjoint(targets, reader.start)
    others = [j for j in everything if j not in targets and j not in given.named]
    conditions = given.unvalued = others if takes_rest or given.unvalued is None else given.unvalued

    def evaluate(batch: EntryBatch) -> Floats:
        cells = batch.cells(targets)
        is_null = reduce(np.logical_and, map(np.isnan, cells.values()), np.array(True))
        return np.where(is_null, np.nan, _log_densities(batch, cells, given, batch.cells(conditions)))

    def mean_surprisal(batch: EntryBatch) -> Floats:
        return np.asarray(-batch.ensemble.weights @ [evaluate(alone) for alone in batch.by_model()])

    return mean_surprisal if is_surprisal else _exponentiate_unless_log(reader.opening, evaluate)


def _surprisal_of_cell(scope: QueryScope, target: int) -> Evaluate:
    targets, n_variables = scope.surprisal_targets, len(scope.population.variables)
    if target not in targets:
        targets.append(target)

    def of_all_targets(batch: EntryBatch) -> Floats:
        return surprisals(batch.ensemble, n_variables, batch.cells(range(n_variables)), targets)

    return lambda batch: batch.compute_once("surprisals", lambda: of_all_targets(batch))[:, targets.index(target)]


@expression("PROBABILITY OF")
def probability(reader: QueryReader) -> Evaluate:
    """`PROBABILITY OF (event) [GIVEN (conditions)]`, or the share of models in which a claim holds."""
    if not reader.sees("("):
        raise Error("Write PROBABILITY OF (a > 1 AND b = 'x'), or PROBABILITY DENSITY OF a = 1.", reader.start)
    group, inner = reader.group(), QueryScope(reader.scope.source)
    claim = extract_expressions(inner, group.items)
    if inner.columns and _names_no_variable(reader, group):
        return _share_of_models(reader, inner, SqlArgument(reader.start, reader.population.compiler.expression(claim)))
    formula, given, variables = read_event(reader, group.items), GivenClause.read(reader), reader.population.variables
    given.require_values(reader.start)
    comparisons = list(dict.fromkeys(comparison for _, term in formula for comparison in term))
    targets = {comparison.variable for comparison in comparisons}
    for comparison in comparisons:
        if comparison.relation.endswith("IN"):
            _report_unseen_labels(reader, comparison.variable, comparison.operands)

    def evaluate(batch: EntryBatch) -> Floats:
        values, ensemble = np.full(len(batch.keys), np.nan), batch.ensemble
        for places, cells, event, regions in given.group_entries(batch, given.cells(batch, targets), comparisons):
            events = {c: {c.variable: found} for c in comparisons if (found := regions(c)) is not None}
            if len(events) == len(comparisons):
                terms = [(sign, all_of(events[comparison] for comparison in term)) for sign, term in formula]
                with given.tolerate_impossible():
                    values[places] = event_probability(ensemble, variables, terms, cells, event)
        return values

    return evaluate


def _names_no_variable(reader: QueryReader, group: Brackets) -> bool:
    """Whether brackets hold no event. That starts with a variable, even if it is compared with a model expression."""
    first = group.items[0]
    if isinstance(first, Brackets):
        return not first.items or _names_no_variable(reader, first)
    return word_of(first).lower() not in reader.population.positions and not str(first).startswith('"')


def _share_of_models(reader: QueryReader, inner: QueryScope, claim: SqlArgument) -> Evaluate:
    reader.require_context(QueryContext.CONSTANT, QueryContext.VARIABLE, QueryContext.VARIABLE_PAIR)
    holds = SqlArgument(claim.offset, ["(", *(claim.items or ()), ")::BOOLEAN::DOUBLE"])

    def evaluate(batch: EntryBatch) -> Floats:
        verdicts = [inner.answer(alone).values(holds).to_numpy(np.float64) for alone in batch.by_model()]
        return np.asarray(batch.ensemble.weights @ np.array(verdicts)).round(12)

    return evaluate


def predict_target(
    batch: EntryBatch,
    target: int,
    interval: float | None = None,
    only_blanks: bool = False,
    with_confidence: bool = True,
) -> Prediction:
    """Predict one variable from the rest of each row.

    A row that `only_blanks` leaves out gets NaN. A number's confidence is worked out only if it `with_confidence`.
    """
    population = batch.source.population

    def compute() -> Prediction:
        cells = batch.cells(range(len(population.variables)))
        places = np.flatnonzero(~np.isfinite(cells[target])) if only_blanks else np.arange(len(batch.keys))
        tolerance = population.tolerance(target) if with_confidence else 0.0
        result = np.full((len(Prediction._fields), len(batch.keys)), np.nan)
        chosen = select(cells, places) if only_blanks else cells
        result[:, places] = predict(batch.ensemble, population.variables, chosen, target, tolerance, interval)
        return Prediction(*result)

    return batch.compute_once(("prediction", target, interval, only_blanks, with_confidence), compute)


def confident_values(batch: EntryBatch, target: int, least: float, only_blanks: bool = False) -> Floats:
    """Encoded predictions; NaN where one is less sure than `least`."""
    if only_blanks and np.isfinite(batch.cells([target])[target]).all():
        # A query needs models even if it has no blank to fill.
        _ = batch.ensemble
        return np.full(1, np.nan)
    values, confidence, _, _ = predict_target(batch, target, only_blanks=only_blanks, with_confidence=least > 0)
    return np.where(confidence >= least, values, np.nan)


def read_confidence(reader: QueryReader) -> float:
    """Read `[WITH CONFIDENCE p]`."""
    if not reader.accept("WITH CONFIDENCE"):
        return 0.0
    with located(reader.offset):
        return checked_confidence(reader.number("The confidence"))


@expression("PREDICT", then="<value>", clauses=["WITH CONFIDENCE"])
def prediction(reader: QueryReader) -> Evaluate:
    """`PREDICT a [WITH CONFIDENCE p] [USING n SAMPLES]`."""
    if not reader.scope.is_inferring:
        raise Error("PREDICT belongs in a query that starts INFER EXPLICIT.", reader.start)
    target = reader.variable()
    least = read_confidence(reader)
    # Predictions are exact, so they need no samples.
    reader.samples(0)
    return lambda batch: reader.population.variables[target].decode(confident_values(batch, target, least))
