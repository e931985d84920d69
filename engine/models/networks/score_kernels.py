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
def _x_log_x(value: float) -> float:
    return value * math.log(value) if value > 0 else 0.0


@kernel
def label_gains(counts: Floats, candidates: Ints, firsts: Ints, gains: Floats, totals: Floats) -> None:
    """The log-likelihood that each candidate adds to a child's, from counts[parents' cell, child, slot].

    Each is measured on the rows that have it, whose weight goes to `totals`.
    """
    for place in range(len(candidates)):
        # The last slot holds the blanks.
        first, last = index(firsts[place]), index(firsts[place + 1]) - 1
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

    `waiting` counts each node's children, and is used up.
    """
    n_ready = 0
    for node in range(len(edges)):
        order[n_ready] = node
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
