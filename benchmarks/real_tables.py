"""The real tables on which programs are compared, cleaned and split in the same way for each program."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import public_data

MOST_BLANK_SHARE, MOST_TEST_ROWS = 0.2, 8000
# A mean log-density is taken over this many held-out rows.
N_SCORED_ROWS = 2000


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame


class RTable(NamedTuple):
    package: str
    name: str
    left_out: tuple[str, ...] = ()


R_TABLES = {
    "credit": RTable("modeldata", "credit_data"),
    "churn": RTable("modeldata", "wa_churn"),
    "wages": RTable("stevedata", "gss_wages", ("occ10", "realrinc")),
    "flights": RTable("openintro", "nycflights", ("tailnum", "flight")),
    "diamonds": RTable("ggplot2", "diamonds"),
    "CPS1988": RTable("AER", "CPS1988"),
    "Wage": RTable("ISLR", "Wage"),
    "attrition": RTable("modeldata", "attrition"),
    "lending_club": RTable("modeldata", "lending_club"),
}
# These were in view while the methods were designed, and are in order of size.
DESIGN_TABLES = ("credit", "churn", "wages", "flights", "diamonds", "hospital")
CHECK_TABLES = ("CPS1988", "Wage", "attrition", "lending_club")

HOSPITAL_KEYS = ["encounter_id", "patient_nbr"]
HOSPITAL_CODES = ["admission_type_id", "discharge_disposition_id", "admission_source_id"]


def is_numerical(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def stattypes(table: pd.DataFrame) -> dict[str, str]:
    """Types by dtype alone, so that bayesloom is told what its peers are told."""
    return {name: "numerical" if is_numerical(column) else "nominal" for name, column in table.items()}


def shuffle_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table.sample(frac=1, random_state=0, ignore_index=True)


def read_hospital(dtype) -> pd.DataFrame:
    """Only "?" is a blank: "None" says that a test was not taken."""
    path = public_data.hospital_file()
    table = pd.read_csv(path, dtype=dtype, na_values="?", keep_default_na=False, low_memory=False)
    return table.drop(columns=HOSPITAL_KEYS)


def complete_table(name: str) -> pd.DataFrame:
    """One of `DESIGN_TABLES` or `CHECK_TABLES`, shuffled, with labels as text.

    It has no blanks, whose pattern would tell real rows from simulated ones. Columns that are often blank go first,
    then the incomplete rows, then constant columns. A number with only two values is a label.
    """
    if name == "hospital":
        table = read_hospital(dict.fromkeys(HOSPITAL_CODES, str))
    else:
        source = R_TABLES[name]
        table = public_data.r_table(source.package, source.name).drop(columns=list(source.left_out))
    table = table[table.columns[table.isna().mean() < MOST_BLANK_SHARE]].dropna()
    columns = {}
    for title, column in table.items():
        if (n_values := column.nunique()) > 1:
            columns[title] = column if is_numerical(column) and n_values > 2 else column.astype(str)
    return shuffle_rows(pd.DataFrame(columns))


def split_table(name: str) -> Split:
    """A complete table, with a quarter of its rows held out, up to `MOST_TEST_ROWS`."""
    table = complete_table(name)
    n_held_out = min(MOST_TEST_ROWS, len(table) // 4)
    return Split(train=table.iloc[n_held_out:].reset_index(drop=True), test=table.iloc[:n_held_out])


def diabetes_split() -> Split:
    """The hospital stays with their blanks, for comparing log-densities: 96,766 rows by 42 columns to fit.

    Three counts are numbers, and all else labels. Test rows have no blank and no label that the others lack, so that
    every program can score them.
    """
    counts, n_held_out = ["time_in_hospital", "num_lab_procedures", "num_medications"], 5000
    # The Loom paper ignores the first four, and the last two are constant.
    table = read_hospital(str).drop(columns=["race", "gender", "weight", "payer_code", "examide", "citoglipton"])
    # On whole numbers, a density could score as high as it liked by putting a spike on each.
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, (len(counts), len(table)))
    table[counts] = table[counts].astype(float) + jitter.T
    table = shuffle_rows(table)
    train, held_out = table.iloc[n_held_out:].reset_index(drop=True), table.iloc[:n_held_out]
    known = {name: column.dropna().unique() for name, column in train.drop(columns=counts).items()}
    is_scorable = held_out[list(known)].isin(known).all(axis=1)
    return Split(train, held_out[is_scorable].head(N_SCORED_ROWS).reset_index(drop=True))


def encode(table: pd.DataFrame, reference: pd.DataFrame, most_labels: int = 250) -> np.ndarray:
    """The columns that `reference` has, as a matrix of floats for scikit-learn.

    A label's code is its rank by frequency in `reference`. Those past `most_labels`, and new ones, share the next
    code. The default is within what scikit-learn's boosted trees take.
    """
    matrix = np.empty((len(table), reference.shape[1]))
    for position, (name, column) in enumerate(reference.items()):
        if is_numerical(column):
            matrix[:, position] = table[name]
        else:
            codes = {label: rank for rank, label in enumerate(column.value_counts().head(most_labels).index)}
            matrix[:, position] = table[name].astype(str).map(codes).fillna(most_labels)
    return matrix


def label_mask(table: pd.DataFrame) -> np.ndarray:
    """Which columns hold labels."""
    return np.array([not is_numerical(column) for _, column in table.items()])
