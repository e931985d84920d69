"""How true the default answers are on real tables, and what they cost, beside plain CrossCat and peers.

python benchmarks/truth.py [table ...] [--models bayesloom plain trees argn]

The table `diabetes` stands for the held-out log-density of the hospital stays with their blanks.
"""

import argparse
import io
from functools import partial

import boosted_trees
import numpy as np
import pandas as pd
from harness import cpu_seconds, print_table, run_peer
from measures import judge_simulation, prediction_skill
from planted import planted_table
from real_tables import DESIGN_TABLES, diabetes_split, is_numerical, split_table, stattypes

import bayesloom

N_DRAWS, HIDDEN_SHARE = 200_000, 0.15
# Without their own requirements, these do not bring a build of torch for GPUs.
ARGN_ALONE = ["mostlyai-engine==2.7.3", "opacus", "accelerate", "peft"]
ARGN_NEEDS = ["torch==2.13.0", "datasets", "json-repair", "opt-einsum", "psutil", "scikit-learn", "transformers"]
FIGURES, QUERIES = ("Wrong", "Skill", "Detect", "Near"), ("Simulating", "Scoring", "Imputing")


def hide_cells(table):
    return table.mask(np.random.default_rng(0).random(table.shape) < HIDDEN_SHARE)


def fit(train, refine=True):
    """The default ensemble, and the CPU seconds of its fit."""
    return cpu_seconds(lambda: bayesloom.CrossCat(stattypes=stattypes(train), random_state=0, refine=refine).fit(train))


def load_kernels():
    """The first fit and queries load or compile the kernels, which no timing should count."""
    table = planted_table(200, 8).train
    model, _ = fit(table)
    model.sample(10), model.log_probability(table), model.impute(hide_cells(table))


def measure_crosscat(train, test, refine=True):
    model, fitting = fit(train, refine)
    simulated, simulating = cpu_seconds(lambda: model.sample(N_DRAWS))

    def predict(name):
        if is_numerical(train[name]):
            return model.predict(test, name)["value"].to_numpy(float)
        return np.exp(model.log_probability(test, columns=[name]))

    return judge_simulation(train, test, simulated) | {
        "Skill": prediction_skill(train, test, predict),
        "Fitting": fitting,
        "Simulating": simulating,
        "Scoring": cpu_seconds(partial(model.log_probability, test))[1],
        "Imputing": cpu_seconds(partial(model.impute, hide_cells(test)))[1],
    }


def measure_boosted_trees(train, test):
    skill, fitting = cpu_seconds(
        lambda: prediction_skill(train, test, partial(boosted_trees.predict_column, train, test))
    )
    return {"Skill": skill, "Fitting": fitting}


def run_tabular_argn(train, test, n_draws):
    """Its simulated rows, and the CPU seconds of its fit and of each of `QUERIES`."""
    tables = {"train": train, "test": test, "holed": hide_cells(test)}
    request = {name: table.to_parquet() for name, table in tables.items()} | {"n_draws": n_draws}
    answer = run_peer("tabular_argn", ARGN_NEEDS, request, without_dependencies=ARGN_ALONE, OMP_NUM_THREADS="1")
    return pd.read_parquet(io.BytesIO(answer["simulated"])).astype(train.dtypes), answer["seconds"]


def measure_tabular_argn(train, test):
    simulated, seconds = run_tabular_argn(train, test, N_DRAWS)
    return judge_simulation(train, test, simulated) | seconds


# Each model's option, its title, and the function that measures it.
MODELS = {
    "bayesloom": ("bayesloom", measure_crosscat),
    "plain": ("plain CrossCat", partial(measure_crosscat, refine=False)),
    "trees": ("boosted trees", measure_boosted_trees),
    "argn": ("TabularARGN", measure_tabular_argn),
}


def measure_models(table_name, models):
    """A row for each of some `MODELS`: its `FIGURES`, and its CPU seconds for "Fitting" and `QUERIES`, or NaN."""
    train, test = split_table(table_name)
    found = [MODELS[model][1](train, test) for model in models]
    return pd.DataFrame(found, list(models), [*FIGURES, "Fitting", *QUERIES])


def print_comparison(table_name, models):
    found = measure_models(table_name, models)
    figures = found[list(FIGURES)].map("{:.3f}".format, na_action="ignore").fillna("")
    rows = [(table_name, MODELS[key][0], *figures.loc[key], f"{found.Fitting[key]:.1f}") for key in models]
    print_table(["Table", "Model", *FIGURES, "CPU seconds"], rows)
    if {"bayesloom", "argn"} <= set(models):
        rates = [f"{found[query]['argn'] / found[query]['bayesloom']:,.1f}" for query in QUERIES]
        print_table(["Times TabularARGN's rate", *QUERIES], [(table_name, *rates)])


def print_diabetes_scores(models):
    (train, test), rows = diabetes_split(), []
    for key in ("bayesloom", "plain"):
        if key in models:
            model, seconds = fit(train, refine=key == "bayesloom")
            rows.append((MODELS[key][0], f"{model.score(test):.2f}", f"{seconds:.1f}"))
    print_table(["Diabetes", "Nats a row", "CPU seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*DESIGN_TABLES, "diabetes"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    load_kernels()
    for name in arguments.tables:
        print_diabetes_scores(arguments.models) if name == "diabetes" else print_comparison(name, arguments.models)
