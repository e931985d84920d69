"""A table with one rule or more of each kind, and the same rules written out in pandas."""

import numpy as np
import pandas as pd


def ruled_table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"gross": rng.lognormal(7, 0.6, n_rows).round(2)})
    table["tax"] = (table.gross * rng.uniform(0.1, 0.3, n_rows)).round(2)
    table["net"] = (table.gross - table.tax).round(2)
    table["admit"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D")
    table["stay"] = rng.poisson(9, n_rows)
    table["leave"] = table.admit + pd.to_timedelta(table.stay, "D")
    table["hour"], table["minute"] = rng.integers(0, 24, n_rows), rng.integers(0, 60, n_rows)
    table["time"] = 100 * table.hour + table.minute
    table["units"], table["price"] = rng.integers(1, 6, n_rows), rng.lognormal(3, 0.5, n_rows).round(2)
    table["total"] = (table.units * table.price).round(2)
    table["low"] = rng.normal(0, 10, n_rows)
    table["high"] = table.low + rng.exponential(5, n_rows)
    cities = rng.integers(0, 12, n_rows)
    table["city"], table["country"] = [f"c{city}" for city in cities], [f"k{city // 3}" for city in cities]
    table["sex"] = rng.choice(["f", "m"], n_rows)
    table["ward"] = np.where(table.sex == "m", rng.choice(list("ab"), n_rows), rng.choice(list("abc"), n_rows))
    table["married"] = rng.choice(["no", "yes"], n_rows)
    table["spouse"] = np.where(table.married == "yes", rng.choice(list("pqrs"), n_rows), None)
    return table


RULES = {
    "gross = tax + net": lambda t: (t.gross - t.tax - t.net).abs() < 1e-6,
    "leave = admit + stay days": lambda t: (t.leave - t.admit).dt.days == t.stay,
    "time = 100 * hour + minute": lambda t: (t.time == 100 * t.hour + t.minute) & t.minute.between(0, 59),
    "total = units * price": lambda t: (t.total - t.units * t.price).abs() < 0.0051,
    "leave >= admit": lambda t: t.leave >= t.admit,
    "high >= low": lambda t: t.high >= t.low,
    "city fixes country": lambda t: t.country.str[1:].astype(int) == t.city.str[1:].astype(int) // 3,
    "sex = 'm' excludes ward = 'c'": lambda t: (t.sex != "m") | (t.ward != "c"),
    "spouse is blank where married = 'no'": lambda t: t.spouse.isna() == (t.married == "no"),
}


def broken(table):
    """How many rows break each rule that any does."""
    return {rule: count for rule, holds in RULES.items() if (count := int((~holds(table)).sum()))}


def invoices(n_rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"price": rng.lognormal(3, 1, n_rows).round(2), "units": rng.integers(0, 9, n_rows)})
    table["cost"] = (table.price * table.units).round(2)
    table["tax"] = (0.08 * table.cost).round(2)
    return table.assign(due=(table.cost + table.tax).round(2))
