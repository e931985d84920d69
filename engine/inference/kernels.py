"""The inner loops of correlation and consensus. Import this where it is used: numba is slow to load."""

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.numerics.compiled import kernel


@kernel
def add_by_group(codes: Ints, standard: Floats, counts: Floats, sums: Floats, squares: Floats) -> None:
    """Add each row's numbers to its group's `counts` and `sums`, which are (n_groups, n_columns).

    `squares` has one row for the rows whose label is blank, and one for all others.
    """
    for row in range(len(codes)):
        group, has_label = codes[row], min(codes[row], 1)
        for column in range(standard.shape[1]):
            is_present = standard[row, column] == standard[row, column]
            value = standard[row, column] if is_present else 0.0
            counts[group, column] += is_present
            sums[group, column] += value
            squares[has_label, column] += value * value


@kernel
def count_pairs(first: Ints, second: Ints, counts: Ints) -> None:
    """Add each row's pair of codes to a contingency table."""
    for row in range(len(first)):
        counts[first[row], second[row]] += 1


@kernel
def elect_groups(clusters: Ints, first: int, votes: Singles, tally: Singles, chosen: Ints) -> None:
    """Choose the group with the most votes, for the items from `first` on. `tally` is scratch."""
    for item in range(len(chosen)):
        tally[:] = 0
        for model in range(len(clusters)):
            cluster = clusters[model, first + item]
            for group in range(len(tally)):
                tally[group] += votes[cluster, group]
        best, most = 0, tally[0]
        for group in range(len(tally)):
            if tally[group] > most:
                best, most = group, tally[group]
        chosen[item] = best
