"""Rubin's rules: one table of estimates from the fits to several imputations."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error


def pool(fits: Iterable[Any], interval: float = 0.95) -> pd.DataFrame:
    """Combine the fits of one model to each of a table's imputations, by Rubin's rules.

    Parameters
    ----------
    fits : iterable of statsmodels results
        Two or more. Any object with `params` and `bse` will do. Its `df_resid` gives the degrees of freedom that
        complete data would have had; without one they are infinite.
    interval : float, default 0.95
        The coverage of the intervals.

    Returns
    -------
    pandas.DataFrame
        Indexed by term: `estimate`, `standard_error`, the interval's `low` and `high`, `p_value`, Barnard and Rubin's
        `degrees_of_freedom`, and the fraction of `missing_information`.

    Examples
    --------
    >>> pool(smf.ols("pay ~ hours", table).fit() for table in model.imputations(frame, 20))  # doctest: +SKIP
    """
    fits = list(fits) if isinstance(fits, Iterable) else [fits]
    for fit in fits:
        if not (hasattr(fit, "params") and hasattr(fit, "bse")):
            raise Error(f"pool takes fitted models, such as smf.ols(...).fit(), and not a {type(fit).__name__}.")
    if len(fits) < 2:
        raise Error(f"pool needs the fits to two imputations or more; there are {len(fits)}.")
    estimates, errors = ([_by_term(getattr(fit, name)) for fit in fits] for name in ("params", "bse"))
    terms = estimates[0].index
    for own in estimates:
        if len(odd := terms.symmetric_difference(own.index)):
            raise Error(
                f"Only some of the fits have the term {odd[0]!r}. Fit the same model to each imputation, "
                "with the same categories."
            )
    values, deviations = (np.array([own.reindex(terms) for own in each], np.float64) for each in (estimates, errors))
    table = combine(values, deviations**2, min(map(_freedom_of, fits)), interval)
    return table.set_axis(terms if terms.nlevels > 1 else terms.rename("term"))


def _by_term(values: Any) -> "pd.Series[Any]":
    """A multinomial fit has a column for each outcome."""
    return pd.Series(values) if np.ndim(values) == 1 else pd.Series(pd.DataFrame(values).stack())


def _freedom_of(fit: Any) -> float:
    """With clustered errors, statsmodels counts the clusters."""
    freedom = getattr(fit, "df_resid_inference", getattr(fit, "df_resid", None))
    return np.inf if freedom is None else float(freedom)


def checked_interval(interval: object) -> float:
    if not isinstance(interval, Real) or not 0 < float(interval) < 1:
        raise Error(f"An interval's probability must lie between 0 and 1; it is {interval!r}.")
    return float(interval)


@np.errstate(divide="ignore", invalid="ignore")
def combine(estimates: Floats, variances: Floats, complete_freedom: float, interval: float) -> pd.DataFrame:
    """Both arrays are (n_imputations, n_terms). A table that had no blanks is one imputation."""
    tail, count = (1 - checked_interval(interval)) / 2, len(estimates)
    estimate = estimates.mean(0)
    between = (1 + 1 / count) * ((estimates - estimates[0]).var(0, ddof=1) if count > 1 else 0 * estimate)
    total = variances.mean(0) + between
    share = np.where(between > 0, between / total, 0)
    # Barnard and Rubin (1999): never more degrees of freedom than complete data would have had.
    observed = complete_freedom * (1 - 2 / (complete_freedom + 3)) * (1 - share)
    freedom = np.where(between > 0, 1 / (share**2 / max(count - 1, 1) + 1 / observed), complete_freedom)
    error = np.sqrt(total)
    reach = error * -special.stdtrit(freedom, tail)
    return pd.DataFrame(
        {
            "estimate": estimate,
            "standard_error": error,
            "low": estimate - reach,
            "high": estimate + reach,
            "p_value": 2 * special.stdtr(freedom, -np.abs(estimate / error)),
            "degrees_of_freedom": freedom,
            "missing_information": np.where(between > 0, share + (1 - share) * 2 / (freedom + 3), 0),
        }
    )
