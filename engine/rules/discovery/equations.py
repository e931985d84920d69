"""Finding sums and products. A regression proposes each; it is then put in round numbers, and tried on every row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.rules.discovery.evidence import MOST_EXCEPTIONS, Sample, is_convincing
from bayesloom.engine.rules.discovery.regression import TrimmedFit, exact_fits, standardized
from bayesloom.engine.rules.kinds import SECONDS_IN, Equation

# Each regression takes this many rows that have its target, from among the first of the sample.
_ROWS_FITTED, _ROWS_POOLED = 800, 10_000
# The result must vary this many times as much as rounding lets it.
_LEAST_SPREAD = 5


class _Proposal(NamedTuple):
    """Members whose weighted sum is constant to within their rounding."""

    members: list[int]
    weights: Floats
    errors: Floats
    # No further column makes it more exact.
    is_complete: bool


def find_equations(sample: Sample) -> list[Equation]:
    """Find the sums and products that nearly all rows keep, with none that follows from the others."""
    found: dict[frozenset[int], Equation] = {}
    for is_product in (False, True):
        for members, weights, errors, is_complete in _proposals(sample, is_product):
            if (
                frozenset(members) in found
                or (form := _best_form(sample, members, weights, errors, is_product)) is None
            ):
                continue
            # Otherwise its constant or its looseness only stands in for the columns that it lacks.
            if is_complete or not (form.is_loose or (form.constant and not is_product)):
                equation = _with_rare_parts(sample, form)
                if _is_significant(sample, equation):
                    found[frozenset(equation.members)] = replace(equation, slip_rate=sample.slip_rate(equation))
    return _without_redundant(list(found.values()), sample)


@np.errstate(all="ignore")
def _numbers_and_roundings(sample: Sample, positions: Sequence[int], is_product: bool) -> tuple[Floats, Floats]:
    """The numbers, or their logarithms, and the most that rounding has moved each."""
    scales = [sample.scales[j] for j in positions]
    table = np.column_stack([sample.scales[j].numbers(sample.rows[:_ROWS_POOLED, j]) for j in positions])
    errors = np.array([scale.precision / 2 for scale in scales]) + np.abs(table) * [scale.noise for scale in scales]
    return (np.log(np.abs(table)), errors / np.abs(table)) if is_product else (table, errors)


def _proposals(sample: Sample, is_product: bool) -> Iterator[_Proposal]:
    """The exact linear relations among the numbers, or among their logarithms if `is_product`."""
    positions = [j for j, scale in sample.scales.items() if not (is_product and scale.kind == "moment")]
    if len(positions) < 2:
        return
    numbers, roundings = _numbers_and_roundings(sample, positions, is_product)
    table, units = standardized(numbers)
    for target in range(len(positions)):
        if len(rows := np.flatnonzero(~np.isnan(table[:, target]))[:_ROWS_FITTED]):
            for fit, is_last in exact_fits(table[rows], target, partial(_is_exact, roundings[rows] / units, target)):
                columns = [target, *fit.terms]
                weights, errors = np.append(-1, fit.weights) / units[columns], np.append(0, fit.errors) / units[columns]
                yield _Proposal([positions[column] for column in columns], weights, errors, is_last)


def _is_exact(roundings: Floats, target: int, fit: TrimmedFit) -> bool:
    """Whether a fit's residuals are no larger than rounding would make them."""
    terms = roundings[:, [target, *fit.terms]][fit.is_kept] * np.append(1, fit.weights)
    return bool(fit.deviation <= np.sqrt((terms**2).sum(1).mean()) + 1e-6)


def _simple_numbers_near(value: float, is_factor: bool = True) -> Iterator[float]:
    """Numbers near this one, the simplest first. A factor may also be one over a simple number, as a twelfth is."""
    for digits in range(12):
        yield float(f"{value:.{digits}e}")
        if value and is_factor:
            yield 1 / float(f"{1 / value:.{digits}e}")


def _simplest_within(value: float, error: float) -> float:
    """The simplest number, or ratio of time units, within four errors of an estimate."""
    units = (np.sign(value) * float(seconds) ** power for seconds in SECONDS_IN.values() for power in (1, -1))
    margin = 4 * error + 1e-9 * abs(value)
    return float(next((near for near in (*units, *_simple_numbers_near(value)) if abs(near - value) <= margin), value))


def _solved_forms(
    sample: Sample, members: list[int], weights: Floats, errors: Floats, is_product: bool
) -> Iterator[Equation]:
    """The equation solved for each member in turn, with round weights and no constant as yet."""
    for place, result in enumerate(members):
        parts = sorted(set(range(len(members))) - {place}, key=members.__getitem__)
        exact = -weights[parts] / weights[place]
        if is_product:
            rounded = np.round(2 * exact) / 2
            if np.abs(rounded - exact).max() > 0.1 or not rounded.all() or rounded.tolist() == [1]:
                continue
        else:
            shares = np.hypot(errors[parts] / weights[parts], errors[place] / weights[place])
            rounded = np.array([_simplest_within(*pair) for pair in zip(exact, shares * np.abs(exact), strict=True)])
        ordered = (result, *(members[part] for part in parts))
        scales = tuple(sample.scales[member] for member in ordered)
        # An even power hides a sign.
        if not (is_product and any(s.least < 0 and w % 2 != 1 for s, w in zip(scales[1:], rounded, strict=True))):
            yield Equation(ordered, scales, tuple(rounded.tolist()), float(is_product), is_product)


@np.errstate(all="ignore")
def _with_constant(form: Equation, numbers: Sequence[Floats]) -> tuple[Equation, int]:
    """The equation with the simplest constant that does about as well as any, and how many rows then break it."""
    rest = form.solve(0, numbers)
    gaps = numbers[0] / rest if form.is_product else numbers[0] - rest
    if not len(gaps := gaps[np.isfinite(gaps)]):
        return form, len(rest)
    low, middle, high = np.quantile(gaps, [0.25, 0.5, 0.75]).tolist()
    simple = [form.constant, *_simple_numbers_near(middle, is_factor=form.is_product)]
    margin = high - low + 1e-9 * abs(middle) + 1e-6 * form.scales[0].precision * (not form.is_product)
    constants = [*dict.fromkeys(constant for constant in simple if abs(constant - middle) <= margin), middle]
    solved = np.multiply.outer(constants, rest) if form.is_product else np.add.outer(constants, rest)
    n_broken = (np.abs(numbers[0] - solved) > form.tolerance(numbers)).sum(1)
    best = int((n_broken <= n_broken.min() * 1.1).argmax())
    return replace(form, constant=constants[best]), int(n_broken[best])


def _best_form(
    sample: Sample, members: list[int], weights: Floats, errors: Floats, is_product: bool
) -> Equation | None:
    """Of a proposal's forms that most rows keep, the tightest, and then the one that reads best. None if none holds."""
    rows = sample.rows[np.flatnonzero(~np.isnan(sample.rows[:, members]).any(1))[:_ROWS_FITTED]]
    forms = list(_solved_forms(sample, members, weights, errors, is_product))
    for is_loose in (False, True):
        ranked = []
        for form in forms:
            numbers = form.numbers(rows)
            fits = (
                _with_constant(replace(each, is_loose=is_loose), numbers)
                for each in _with_refined_factors(form, numbers)
            )
            equation, n_broken = min(fits, key=lambda fit: (fit[1], bool(fit[0].constant)))
            if n_broken <= 2 * MOST_EXCEPTIONS * len(rows) + 1 and not _hides_a_difference(equation, numbers):
                size = np.median(np.abs(numbers[0])) if is_product else 1.0
                unit = abs(weights[members.index(form.members[0])] / weights[0]) * form.scales[0].precision
                coarseness = round(np.log2(unit / size) + 0.25) if unit and size and not is_loose else -np.inf
                signs = np.array(form.weights)
                awkwardness = ((signs < 0).sum(), (signs % 1 != 0).sum(), -form.members[0])
                ranked.append(((n_broken > MOST_EXCEPTIONS * len(rows), coarseness, *awkwardness), equation))
        if ranked:
            return _loosened_if_better(min(ranked, key=lambda pair: pair[0])[1], rows)
    return None


def _with_refined_factors(form: Equation, numbers: Sequence[Floats]) -> Iterator[Equation]:
    """The form, and for a change of unit its variants with a factor from the sums, which is finer than a slope."""
    yield form
    if not form.is_product and len(form.weights) == 1 and (size := np.abs(numbers[1]).sum()):
        ratio = float(np.sign(numbers[1]) @ numbers[0] / size)
        near = (factor for factor in _simple_numbers_near(ratio) if abs(factor / form.weights[0] - 1) < 0.01)
        yield from (replace(form, weights=(factor,)) for factor in dict.fromkeys(near))


def _loosened_if_better(equation: Equation, rows: Floats) -> Equation:
    """The equation, allowing for rounded parts if most of its exceptions then miss only by that."""
    loose, numbers = replace(equation, is_loose=True), equation.numbers(rows)
    is_better = loose.misses(numbers).sum() < equation.misses(numbers).sum() / 2
    is_rounded = is_better and not _is_unrounded(equation, numbers)
    return loose if is_rounded and not _hides_a_difference(loose, numbers) else equation


def _is_unrounded(equation: Equation, numbers: Sequence[Floats]) -> bool:
    """Whether the equation holds to floating-point error in nearly all rows."""
    gaps = np.abs(numbers[0] - equation.solve(0, numbers))
    float_error = 1e-3 * equation.scales[0].precision + 4 * equation.scales[0].noise * np.abs(numbers[0]) + 1e-9
    return bool((gaps > float_error).mean() <= 2 * MOST_EXCEPTIONS)


def _hides_a_difference(equation: Equation, numbers: Sequence[Floats]) -> bool:
    """Whether rounding is made to excuse what is really a small difference, as of a day between two dates."""
    if equation.is_loose and [abs(weight) for weight in equation.weights] == [1] and not equation.is_product:
        return True
    is_fine = np.std(numbers[0]) >= _LEAST_SPREAD * np.median(equation.tolerance(numbers))
    return not (is_fine or (_is_unrounded(equation, numbers) and not equation.is_loose))


def _with_rare_parts(sample: Sample, equation: Equation) -> Equation:
    """A sum, extended by any part that is too seldom other than zero for the regression to have seen it."""
    while not equation.is_product and len(slips := sample.rows[np.flatnonzero(equation.breaks(sample.rows))[:200]]):
        longer = (
            replace(
                equation,
                members=(*equation.members, j),
                scales=(*equation.scales, scale),
                weights=(*equation.weights, sign),
            )
            for j, scale in sample.scales.items()
            if j not in equation.members and scale.least <= 0 <= scale.most
            for sign in (1.0, -1.0)
        )
        helpful = (each for each in longer if (each.covers(slips) & ~each.breaks(slips)).sum() > len(slips) / 4)
        n_broken = equation.breaks(sample.rows).sum()
        if (better := next((each for each in helpful if each.breaks(sample.rows).sum() < n_broken), None)) is None:
            break
        equation = better
    return equation


def _is_significant(sample: Sample, equation: Equation) -> bool:
    """Whether few rows break the equation, and far more would if its result were shuffled."""
    is_covered = equation.covers(sample.rows)
    numbers = [column[is_covered] for column in equation.numbers(sample.rows)]
    n_broken, n_rows = equation.misses(numbers).sum(), is_covered.sum()
    if equation.is_product:
        # A zero among the parts gives zero whatever the formula is, so it must hold in the other rows too.
        is_telling = equation.solve(0, numbers) != 0
        if equation.misses(numbers)[is_telling].sum() > np.ceil(MOST_EXCEPTIONS * is_telling.sum()):
            return False
    n_expected = equation.misses([np.roll(numbers[0], 1), *numbers[1:]]).sum()
    n_free = n_rows - len(numbers)
    n_candidates = float(len(sample.scales)) ** len(numbers)
    return bool(is_convincing(n_broken, n_expected * n_free / max(n_rows, 1), n_free, n_candidates))


def _without_redundant(equations: list[Equation], sample: Sample) -> list[Equation]:
    """The equations, less those that follow from others which are more exact, or shorter."""

    def cost(equation: Equation) -> tuple[int, ...]:
        rows = sample.rows[np.flatnonzero(equation.covers(sample.rows))[:_ROWS_FITTED]]
        is_rounded = not _is_unrounded(equation, equation.numbers(rows))
        return is_rounded, len(equation.members), equation.is_loose, len(str((equation.weights, equation.constant)))

    kept: list[Equation] = []
    vectors: dict[bool, list[Floats]] = {False: [], True: []}
    for equation in sorted(equations, key=cost):
        vector, earlier = np.zeros(len(sample.variables)), vectors[equation.is_product]
        spans = [1.0 if equation.is_product else scale.most - scale.least for scale in equation.scales]
        vector[list(equation.members)] = np.multiply(equation.signed_weights, spans)
        vector /= np.linalg.norm(vector)
        is_new = np.linalg.matrix_rank(np.array([*earlier, vector]), tol=1e-7) > len(earlier)
        if is_new and not any(_is_derivable(member, set(equation.members), kept) for member in equation.members):
            earlier.append(vector)
            kept.append(equation)
    return sorted(kept, key=lambda each: each.members)


def _is_derivable(member: int, members: set[int], equations: Sequence[Equation]) -> bool:
    """Whether solving these equations one by one leads from the other members to this one."""
    known = members - {member}
    while step := next((rest for each in equations if len(rest := set(each.members) - known) == 1), None):
        known |= step
    return member in known
