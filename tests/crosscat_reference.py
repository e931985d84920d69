"""CrossCat's joint probability, written plainly with SciPy, to check the samplers against."""

import itertools

import numpy as np
from scipy import special, stats

from bayesloom.engine.crosscat.sampler import priors

CONCENTRATION_PRIOR = special.softmax(priors.LOG_CONCENTRATION_PRIOR)


def partitions(n_items):
    """Each partition once, as labels in order of first use."""
    every = itertools.product(range(n_items), repeat=n_items)
    return [labels for labels in every if labels == canonical(labels)]


def canonical(labels):
    numbers = {}
    return tuple(numbers.setdefault(label, len(numbers)) for label in labels)


def restaurant(labels, concentration):
    """The probability of seating customers one by one at these tables."""
    probability = 1.0
    for seated, label in enumerate(labels):
        probability *= (labels[:seated].count(label) or concentration) / (seated + concentration)
    return probability


def symbols_likelihood(symbols, labels, shares, concentration):
    likelihood = 1.0
    for cluster in set(labels):
        seen = [symbol for symbol, label in zip(symbols, labels, strict=True) if label == cluster and symbol >= 0]
        for count, symbol in enumerate(seen):
            likelihood *= (seen[:count].count(symbol) + concentration * shares[symbol]) / (count + concentration)
    return likelihood


def points_distribution(n_points, kappa, nu, scatter):
    """The points of one cluster share a mean and a variance, which makes them a multivariate t."""
    return stats.multivariate_t(np.zeros(n_points), scatter / nu * (np.eye(n_points) + 1 / kappa), df=nu)


def points_likelihood(points, labels, kappa, nu, scatter):
    clusters = (points[(np.array(labels) == cluster) & ~np.isnan(points)] for cluster in set(labels))
    return np.prod([points_distribution(len(seen), kappa, nu, scatter).pdf(seen) for seen in clusters if len(seen)])


def likelihood(cells, variable, labels, symbol_grid, point_grid):
    """One column's likelihood under a partition, averaged over the hyperparameters given."""
    result = 1.0
    if (slot := cells.symbol_slot[variable]) >= 0:
        shares = cells.codings[variable].shares
        result *= np.mean([symbols_likelihood(cells.symbols[:, slot], labels, shares, value) for value in symbol_grid])
    if (slot := cells.point_slot[variable]) >= 0:
        result *= np.mean([points_likelihood(cells.points[:, slot], labels, *values) for values in point_grid])
    return result


def grids(cells, variable, is_alone):
    strongest = priors.most_prior_rows(cells.n_rows, is_alone)
    n_symbols = np.array([len(cells.codings[variable].shares)])
    return priors.symbol_grids(strongest, n_symbols)[0], priors.point_grid(strongest).T


def posterior_of_two_columns(cells):
    """Maps (whether they share a view, each column's partition or None if it is alone) to its probability."""
    options = partitions(cells.n_rows)
    prior = {labels: CONCENTRATION_PRIOR @ restaurant(labels, priors.CONCENTRATIONS) for labels in options}
    first, second = (
        {labels: likelihood(cells, variable, labels, *grids(cells, variable, False)) for labels in options}
        | {None: likelihood(cells, variable, options[0], *grids(cells, variable, True))}
        for variable in (0, 1)
    )
    joined, sharing = 1 - priors.ALONE, CONCENTRATION_PRIOR @ restaurant((0, 0), priors.CONCENTRATIONS)
    alone_or_not = {None: priors.ALONE} | {labels: joined * prior[labels] for labels in options}
    joint = {(True, z, z): joined**2 * sharing * prior[z] * first[z] * second[z] for z in options}
    for y, z in itertools.product(alone_or_not, repeat=2):
        apart = 1 - sharing if y and z else 1
        joint[False, y, z] = apart * alone_or_not[y] * alone_or_not[z] * first[y] * second[z]
    return {state: value / sum(joint.values()) for state, value in joint.items()}
