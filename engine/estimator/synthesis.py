"""A synthetic table from a DataFrame, with no database."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.estimator.arguments import check_settings
from bayesloom.engine.estimator.tables import read_weights_and_groups
from bayesloom.engine.frames import Frame, as_frame, rows_in_kind
from bayesloom.engine.inference.schema import Schema
from bayesloom.engine.models.data.checks import random_generator, whole_number
from bayesloom.engine.rules.choices import RuleChoices, RuleSearch
from bayesloom.engine.running.threads import count_threads, limited_to
from bayesloom.engine.synthesis.columns import Sampling, plan_table
from bayesloom.engine.synthesis.synthesizer import RARE_BELOW, Synthesizer, Synthetic, require_room


def synthesize(
    frame: Frame,
    n: int | None = None,
    *,
    stattypes: Mapping[Any, str] | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    rare_below: int = RARE_BELOW,
    rules: Sequence[str] = (),
    find_rules: bool = True,
    report: bool = True,
    max_seconds: float | None = None,
    random_state: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
) -> Synthetic:
    """Make a table of made-up rows to share in place of a real one, and a report on it.

    It has the frame's columns, dtypes, blanks and rules. Keys are fresh, ignored columns and free text are withheld,
    and so are rare labels. That is no formal guarantee of privacy.

    Parameters
    ----------
    frame : DataFrame, Arrow table or array
        The real table.
    n : int, optional
        How many rows to make. By default as many as the frame has.
    stattypes : dict, optional
        Maps columns to stattypes, or to "ignore", which withholds them. The others are guessed.
    sample_weight : column name or array of shape (n_rows,), optional
        Survey weights. The rows are then drawn from the weighted population, and such a column gets equal weights.
    groups : column name or array of shape (n_rows,), optional
        The person, or other unit, that each row is of. By default, units with several rows are found from the cells.
    rare_below : int, default 5
        A label that fewer units have is not shown. 1 shows them all, and turns off the search for units.
    rules : str or list of str, optional
        Rules to keep, written like those that `CrossCat.rules` lists.
    find_rules : bool, default True
        Whether to find the table's exact rules, and keep them too.
    report : bool, default True
        Whether to compare the made-up rows with real ones that were held out of the fit.
    max_seconds : float, optional
        The time that the fit should take.
    random_state : int or numpy.random.Generator, optional
        Without `max_seconds`, a seed settles the result.
    n_jobs : int, optional
        Threads. By default all cores.

    Returns
    -------
    Synthetic
        Its `table` is the same kind of table as `frame`. Its `report` has each `measure` with its `value`, `margin` of
        error, `ideal` and `meaning`, or is None. Its `changes` say, by column, what was altered or withheld.
    """
    check_settings(stattypes, max_seconds)
    whole_number("n", 0 if n is None else n, 0)
    whole_number("rare_below", rare_below, 1)
    original, frame = frame, as_frame(frame)
    design = read_weights_and_groups(frame, sample_weight, groups)
    rng, schema = random_generator(random_state), Schema(frame, stattypes or {}, (), design.roles)
    require_room(n := len(frame) if n is None else int(n), frame.shape[1])
    variables = {variable.key: variable for variable in schema.variables}
    constants = [j for j, label in enumerate(frame.columns) if label not in (stattypes or {})]
    places = {role: list(frame.columns).index(label) for label, role in design.roles.items()}
    sampling = Sampling(
        design.weights, design.groups, places.get("the weights"), places.get("the groups"), groups is not None
    )
    plan = plan_table(
        list(map(str, frame.columns)), lambda j: frame.iloc[:, j], variables, constants, sampling, rare_below
    )

    def choose_rules(findings: RuleSearch) -> RuleChoices:
        return reduce(findings.with_added, [rules] if isinstance(rules, str) else rules, RuleChoices(bool(find_rules)))

    with limited_to(n_jobs):
        model = Synthesizer(plan, choose_rules, int(rng.integers(2**63)), count_threads(n_jobs), max_seconds)
        table = model.table(n, rng).set_axis(frame.columns, axis=1)
        changes = pd.Series(list(model.changes.values()), frame.columns[list(model.changes)], str)
        return Synthetic(rows_in_kind(table, original), model.report if report else None, changes)
