"""The inner loops of structure search: what each possible parent would add to a child's log-likelihood."""

import math

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.numerics.compiled import index, inlined, kernel


@kernel
def count_beside(codes: Ints, cells: Ints, weights: Floats, candidates: Ints, firsts: Ints, counts: Floats) -> None:
    """Add each row's weight to counts[cell, slot]. Each candidate has a slot for each code, from its first."""
    for row in range(len(codes)):
        if cells[row] >= 0:
            line, own, weight = counts[cells[row]], codes[row], weights[row]
            for place in range(len(candidates)):
                line[firsts[place] + own[candidates[place]]] += weight


@kernel
def count_unusual(bounds: Ints, slots: Ints, cells: Ints, weights: Floats, counts: Floats) -> None:
    """The same for all columns, from each row's listed slots. The last slot gets every row."""
    for row in range(len(cells)):
        if cells[row] >= 0:
            line, weight = counts[cells[row]], weights[row]
            line[len(line) - 1] += weight
            for slot in slots[bounds[row] : bounds[row + 1]]:
                line[slot] += weight


@kernel
def list_unusual(codes: Ints, usual: Ints, firsts: Ints, bounds: Ints, slots: Ints) -> None:
    """List each row's slots, leaving out the columns where it has the usual code."""
    count = 0
    for row in range(len(codes)):
        for column in range(len(usual)):
            slots[count] = firsts[column] + codes[row, column]
            count += codes[row, column] != usual[column]
        bounds[row + 1] = count


@inlined
def _cost(n_parameters: float, n_rows: float, penalty: float, n_columns: int) -> float:
    """`penalty` is that of one parameter, or NaN for BIC's."""
    if not math.isnan(penalty):
        return penalty * n_parameters
    # Among many columns, the best by chance gains about the log of their number.
    return max(math.log(max(n_rows, 3.0)) / 2 * n_parameters, math.log(n_columns))


@kernel
def label_candidates(
    sizes: Ints,
    is_asked: Bools,
    n_cells: float,
    size: int,
    present: float,
    penalty: float,
    most_counts: float,
    n_parameters: Floats,
    candidates: Ints,
) -> int:
    """List the columns worth counting as a further parent of labels, return how many, and write each one's parameters.

    A label cannot depend on a number. Nor need we count where even a perfect prediction would not pay, except for
    a first parent, which a tree takes whatever it costs.
    """
    count = 0
    for column in range(len(sizes)):
        n_parameters[column] = n_cells * (size - 1) * (sizes[column] - 1)
        could_pay = _cost(n_parameters[column], present, penalty, len(sizes)) < present * math.log(size)
        is_small = n_cells * size * sizes[column] <= most_counts
        if is_asked[column] and sizes[column] > 0 and is_small and (could_pay or n_cells == 1):
            candidates[count], count = column, count + 1
    return count


@kernel
def subtract_penalties(gains: Floats, totals: Floats, n_parameters: Floats, penalty: float, least_rows: float) -> None:
    """Take each column's cost from its gain, and turn `totals` into its gain for each row. Too few rows rule it out."""
    for column in range(len(gains)):
        gain, n_rows = gains[column] if totals[column] >= least_rows else -math.inf, totals[column]
        gains[column] = gain - _cost(n_parameters[column], n_rows, penalty, len(gains))
        totals[column] = gain / max(n_rows, 1e-300)


@kernel
def add_usual(counts: Floats, firsts: Ints, usual: Ints) -> None:
    """After `count_unusual`, give each column's usual code the rows that its others leave."""
    for line in counts:
        for column in range(len(usual)):
            rest = line[len(line) - 1]
            for slot in range(firsts[column], firsts[column + 1]):
                rest -= line[slot]
            line[firsts[column] + usual[column]] = rest


@inlined
def _x_log_x(value: float) -> float:
    return value * math.log(value) if value > 0 else 0.0


@kernel
def label_gains(counts: Floats, candidates: Ints, firsts: Ints, sizes: Ints, gains: Floats, totals: Floats) -> None:
    """The log-likelihood that each candidate adds to a child's, from counts[parents' cell, child, slot].

    Each is measured on the rows that have it, whose weight goes to `totals`.
    """
    for place in range(len(candidates)):
        # The slot after these holds the blanks.
        first, last = index(firsts[place]), index(firsts[place]) + sizes[candidates[place]]
        gain = weight = 0.0
        for cell in range(len(counts)):
            in_cell = 0.0
            for label in range(counts.shape[1]):
                with_label = 0.0
                for slot in range(first, last):
                    with_label += counts[cell, label, slot]
                    gain += _x_log_x(counts[cell, label, slot])
                gain, in_cell = gain - _x_log_x(with_label), in_cell + with_label
            for slot in range(first, last if in_cell > 0 else first):
                with_slot = 0.0
                for label in range(counts.shape[1]):
                    with_slot += counts[cell, label, slot]
                gain -= _x_log_x(with_slot)
            gain, weight = gain + _x_log_x(in_cell), weight + in_cell
        gains[candidates[place]], totals[candidates[place]] = gain, weight


@inlined
def _gather_products(
    values: Floats, columns: Ints, cells: Ints, weights: Floats, vector: Floats, products: Floats
) -> None:
    """For each cell, the weighted products of [1, *columns] with themselves, over rows with no blank in those."""
    vector[0] = 1.0
    for row in range(len(values)):
        total = 0.0
        for position in range(len(columns)):
            vector[position + 1] = values[row, columns[position]]
            total += vector[position + 1]
        if cells[row] >= 0 and not math.isnan(total):
            for i in range(len(vector)):
                for j in range(i + 1):
                    products[cells[row], i, j] += weights[row] * vector[i] * vector[j]


@inlined
def _regression_score(products: Floats, ridge: float) -> tuple[float, float]:
    """The log-likelihood of the last variable given all before it, and the same without the one just before.

    The products are overwritten. `ridge` rows of unit variance keep a small group from fitting perfectly.
    """
    size, weight, without = len(products), products[0, 0], 0.0
    for pivot in range(size - 1):
        without = products[size - 1, size - 1]
        if products[pivot, pivot] > 1e-9 * weight:
            for i in range(pivot + 1, size):
                for j in range(pivot + 1, i + 1):
                    products[i, j] -= products[i, pivot] * products[j, pivot] / products[pivot, pivot]
    with_all, without = max(products[size - 1, size - 1], 0.0), max(without, 0.0)
    half = -0.5 * weight
    return half * math.log((with_all + ridge) / (weight + ridge)), half * math.log((without + ridge) / (weight + ridge))


@kernel
def number_gains(
    values: Floats,
    codes: Ints,
    sizes: Ints,
    columns: Ints,
    cells: Ints,
    n_cells: int,
    weights: Floats,
    candidates: Ints,
    finer: Ints,
    vector: Floats,
    products: Floats,
    gains: Floats,
    totals: Floats,
) -> None:
    """The same for a numeric child, which ends `columns`, after its numeric parents and a spare place."""
    child, ridge = columns[-1], 0.05
    for candidate in candidates:
        size = max(sizes[candidate], 1)
        count = len(columns) if sizes[candidate] == 0 else len(columns) - 1
        columns[-2] = candidate if sizes[candidate] == 0 else child
        for row in range(len(cells)):
            code = index(codes[row, candidate]) if sizes[candidate] else 0
            finer[row] = -1 if (cells[row] < 0) | (code == size) else cells[row] * (size + 1) + code
        for cell in range(n_cells * (size + 1)):
            for i in range(count + 1):
                for j in range(i + 1):
                    products[cell, i, j] = 0.0
        _gather_products(values, columns[:count], finer, weights, vector[: count + 1], products)
        gain = weight = 0.0
        for first in range(0, n_cells * (size + 1), size + 1):
            for cell in range(first, first + size):
                weight += products[cell, 0, 0]
                for i in range(count + 1):
                    for j in range(i + 1):
                        products[first + size, i, j] += products[cell, i, j]
                with_all, without = _regression_score(products[cell, : count + 1], ridge)
                gain += with_all - (without if sizes[candidate] == 0 else 0.0)
            if sizes[candidate]:
                gain -= _regression_score(products[first + size, : count + 1], ridge)[0]
        gains[candidate], totals[candidate] = gain, weight


@kernel
def descendants(edges: Bools, waiting: Ints, order: Ints, reach: Bools, detours: Bools) -> None:
    """Mark in zeroed matrices the nodes that each one leads to, and those that it leads to by two edges or more.

    `waiting` and `order` are room for a number for each node.
    """
    n_ready = 0
    for node in range(len(edges)):
        order[n_ready], waiting[node] = node, 0
        for is_edge in edges[node]:
            waiting[node] += is_edge
        n_ready += waiting[node] == 0
    for position in range(len(edges)):
        child = order[position]
        for parent in range(len(edges)):
            if edges[parent, child]:
                for node in range(len(edges)):
                    detours[parent, node] |= reach[child, node]
                    reach[parent, node] |= reach[child, node]
                reach[parent, child] = True
                waiting[parent] -= 1
                if waiting[parent] == 0:
                    order[n_ready] = parent
                    n_ready += 1


@kernel
def best_move(
    edges: Bools, toggles: Floats, reach: Bools, detours: Bools, resting_until: Floats, now: int, record: float
) -> tuple[float, bool, int, int]:
    """The gain of the best toggle or reversal that makes no cycle, whether it is a reversal, and its edge.

    A pair that is resting may move only to gain more than `record`, and not at all if it rests for ever.
    """
    best = -math.inf, False, 0, 0
    for is_reversal in (False, True):
        for parent in range(len(edges)):
            for child in range(len(edges)):
                is_legal = (
                    edges[parent, child] and not detours[parent, child] if is_reversal else not reach[child, parent]
                )
                gain = toggles[parent, child] + (toggles[child, parent] if is_reversal else 0.0)
                until = resting_until[parent, child]
                if is_legal and gain > best[0] and (until <= now or (gain > record and until < math.inf)):
                    best = gain, is_reversal, parent, child
    return best
