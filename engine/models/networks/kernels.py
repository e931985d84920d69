"""The inner loops of networks: exact inference by bucket elimination."""

import math
from typing import NamedTuple

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.numerics.compiled import index, inlined, kernel


class Buckets(NamedTuple):
    """Variables in the order of their elimination. A bucket is a table whose first axis is its variable.

    All tables lie in one work array: the factors, and then each bucket's table and message.
    """

    variables: Ints
    sizes: Ints
    # How many entries each message has, where it lies, and where the bucket's table does.
    spans: Ints
    messages: Ints
    tables: Ints
    # Each bucket's first input; one more entry ends the last bucket's.
    firsts: Ints
    # For each input, where its map starts. A map gives, for each entry of the bucket, a place in the work array.
    maps: Ints
    places: Ints
    # For each bucket, which input of a later one its message is; -1 if it is a number.
    uses: Ints
    owners: Ints


@inlined
def _collect(tree: Buckets, codes: Floats, work: Floats, maximize: bool) -> float:
    """Fill each bucket's table and message, and return the log of the total mass."""
    log_mass, mass = 0.0, 1.0
    for bucket in range(len(tree.variables)):
        span, code = tree.spans[bucket], codes[tree.variables[bucket]]
        table, message = work[tree.tables[bucket] :], work[tree.messages[bucket] :]
        low, high = _live(tree, bucket, code)
        for entry in range(low, high):
            table[entry] = 1.0
        for source in range(tree.firsts[bucket], tree.firsts[bucket + 1]):
            places = tree.places[tree.maps[source] :]
            for entry in range(low, high):
                table[entry] *= work[places[entry]]
            if (source - tree.firsts[bucket]) % 8 == 7:
                log_mass += math.log(_rescale(table, low, high))
        for entry in range(span):
            message[entry] = table[low + entry]
        for start in range(low + span, high, span):
            for entry in range(span):
                value = table[start + entry]
                message[entry] = max(message[entry], value) if maximize else message[entry] + value
        mass *= _rescale(message, 0, span)
        if not 1e-100 < mass < 1e100:
            log_mass, mass = log_mass + math.log(mass), 1.0
    return log_mass + math.log(mass)


@inlined
def _live(tree: Buckets, bucket: int, code: float) -> tuple[int, int]:
    """The entries of a bucket that agree with its variable's evidence. No others are read or written."""
    span = tree.spans[bucket]
    return (0, span * tree.sizes[bucket]) if math.isnan(code) else (index(code) * span, (index(code) + 1) * span)


@inlined
def _rescale(values: Floats, low: int, high: int) -> float:
    top = 0.0
    for entry in range(low, high):
        top = max(top, values[entry])
    if top > 0:
        for entry in range(low, high):
            values[entry] /= top
    return top


@inlined
def _distribute(tree: Buckets, codes: Floats, work: Floats) -> None:
    """Turn each bucket's table into its posterior, and each message into that of its variables."""
    for bucket in range(len(tree.variables) - 1, -1, -1):
        span, table, message = tree.spans[bucket], work[tree.tables[bucket] :], work[tree.messages[bucket] :]
        message[0] = 1.0
        if tree.uses[bucket] >= 0:
            for entry in range(span):
                message[entry] = 0.0
            _add_marginal(tree, tree.uses[bucket], codes, work, 1.0, work)
        low, high = _live(tree, bucket, codes[tree.variables[bucket]])
        for entry in range(span):
            total = 0.0
            for at in range(low + entry, high, span):
                total += table[at]
            factor = message[entry] / total if total > 0 else 0.0
            for at in range(low + entry, high, span):
                table[at] *= factor


@inlined
def _add_marginal(tree: Buckets, source: int, codes: Floats, work: Floats, weight: float, into: Floats) -> None:
    bucket = tree.owners[source]
    table, places = work[tree.tables[bucket] :], tree.places[tree.maps[source] :]
    low, high = _live(tree, bucket, codes[tree.variables[bucket]])
    for entry in range(low, high):
        into[places[entry]] += weight * table[entry]


@kernel
def infer(
    tree: Buckets,
    codes: Floats,
    varying: Floats,
    weights: Floats,
    wanted: Ints,
    work: Floats,
    log_masses: Floats,
    marginals: Floats,
) -> None:
    """Each row's log mass, and the posteriors of the inputs `wanted`, whose factors come first in `work`.

    `varying` holds each row's own values for the factors that end the factors. `marginals` has a row for
    each row, or one to which all are added by weight.
    """
    first = tree.tables[0] - varying.shape[1]
    for row in range(len(codes)):
        for entry in range(varying.shape[1]):
            work[first + entry] = varying[row, entry]
        log_masses[row] = _collect(tree, codes[row], work, False)
        if len(wanted):
            _distribute(tree, codes[row], work)
            into = marginals[row if len(marginals) == len(codes) else 0]
            for source in wanted:
                _add_marginal(tree, source, codes[row], work, weights[row], into)


@kernel
def complete(
    tree: Buckets, codes: Floats, varying: Floats, uniforms: Floats, work: Floats, chosen: Ints, filled: Floats
) -> None:
    """Fill each row's blanks with a joint draw, or with the most probable labels if there are no `uniforms`.

    `codes` may have one row for all of `filled`.
    """
    first, maximize = tree.tables[0] - varying.shape[1], len(uniforms) == 0
    for row in range(len(filled)):
        given = codes[min(row, len(codes) - 1)]
        if row < len(codes):
            for entry in range(varying.shape[1]):
                work[first + entry] = varying[row, entry]
            _collect(tree, given, work, maximize)
        for bucket in range(len(tree.variables) - 1, -1, -1):
            span, table, source, entry = tree.spans[bucket], work[tree.tables[bucket] :], tree.uses[bucket], 0
            if source >= 0:
                entry = index(tree.places[tree.maps[source] + chosen[tree.owners[source]]]) - tree.messages[bucket]
            low, high = _live(tree, bucket, given[tree.variables[bucket]])
            pick, total = low + entry, 0.0
            for at in range(low + entry, high, span):
                total += table[at]
                pick = at if table[at] > table[pick] else pick
            if not maximize:
                total *= uniforms[row, bucket]
                for at in range(low + entry, high, span):
                    total -= table[at]
                    if total < 0:
                        pick = at
                        break
            chosen[bucket], filled[row, tree.variables[bucket]] = pick, pick // span
