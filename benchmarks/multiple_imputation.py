"""Whether pooled estimates from imputations are unbiased and their intervals cover, and what imputations cost.

uv run python benchmarks/multiple_imputation.py study [replicates, or first:end] [method ...]
uv run --group bench python benchmarks/multiple_imputation.py speed [--peers]

The method `mice` needs Rscript on the path, with the R package.
"""

import io
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import ROOT, print_table, run_peer
from missing_data import CASES, MECHANISMS, replicate
from real_tables import complete_table

import bayesloom

N_IMPUTATIONS = 10
MICEFOREST = ["miceforest==6.0.5", "lightgbm==4.6.0", "pandas<3", "pyarrow"]


def ours(tables):
    """Four models have as many networks as the default sixteen."""
    for seed, table in enumerate(tables):
        yield bayesloom.CrossCat(n_models=4, random_state=seed, n_jobs=1).fit(table).imputations(table, N_IMPUTATIONS)


def chained_equations(tables):
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    for seed, table in enumerate(tables):
        settings = {"sample_posterior": True, "max_iter": 5, "skip_complete": True}
        imputers = (IterativeImputer(random_state=seed * N_IMPUTATIONS + k, **settings) for k in range(N_IMPUTATIONS))
        completed = [pd.DataFrame(imputer.fit_transform(table), columns=table.columns) for imputer in imputers]
        # It knows only numbers, so a binary outcome's fills are rounded.
        yield [each.assign(y=1.0 * (each.y > 0.5)) for each in completed] if table.y.nunique() == 2 else completed


def mice(tables):
    text = pd.concat(tables, keys=range(len(tables)), names=["replicate"]).reset_index(level=0).to_csv(index=False)
    command = ["Rscript", ROOT / "benchmarks/peers/mice.R", str(N_IMPUTATIONS)]
    answer = subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout
    for _, own in pd.read_csv(io.StringIO(answer)).groupby("replicate"):
        yield [each[tables[0].columns] for _, each in own.groupby(".imp")]


METHODS = {"bayesloom": ours, "mice": mice, "scikit-learn": chained_equations}


def analyse(case, table):
    """Formulas would take longer than the fits."""
    terms = sm.add_constant(table.drop(columns="y"))
    if CASES[case].term == "x:z":
        terms["x:z"] = table.x * table.z
    return sm.Logit(table.y, terms).fit(disp=0) if case == "Logistic" else sm.OLS(table.y, terms).fit()


def judge(method, case, mechanism, numbers):
    """The mean pooled estimate over the full data's, and the share of 95% intervals that cover the truth."""
    _, term, truth = CASES[case]
    full, holed = zip(*(replicate(case, mechanism, number) for number in numbers), strict=True)
    pooled = pd.DataFrame(
        bayesloom.pool(analyse(case, table) for table in completed).loc[term] for completed in METHODS[method](holed)
    )
    ratio = pooled.estimate.mean() / np.mean([analyse(case, table).params[term] for table in full])
    return f"{ratio:.2f}, {((pooled.low < truth) & (truth < pooled.high)).mean():.1%}"


def study(replicates="200", *methods):
    methods, numbers = methods or ["bayesloom"], range(*map(int, replicates.split(":")))
    rows = (
        (case, mechanism, *(judge(method, case, mechanism, numbers) for method in methods))
        for case in CASES
        for mechanism in MECHANISMS
    )
    print_table(["Analysis", "Blanks", *methods], list(rows))


def speed(*options):
    wages = complete_table("wages").head(20_000)
    holed = wages.mask(np.random.default_rng(0).random(wages.shape) < 0.2)
    # The first fit loads or compiles the kernels.
    bayesloom.CrossCat(n_models=2, random_state=0).fit(holed.head(300)).imputations(holed.head(300), 2)
    started = time.process_time()
    model = bayesloom.CrossCat(random_state=0).fit(holed)
    fitted = time.process_time()
    model.imputations(holed, 20)
    rows = [("bayesloom's fit", fitted - started), ("bayesloom's 20 imputations", time.process_time() - fitted)]
    if "--peers" in options:
        labelled = holed.astype(dict.fromkeys(holed.select_dtypes(exclude="number"), "category"))
        rows.append(
            ("miceforest's one imputation", run_peer("miceforest_imputation", MICEFOREST, labelled.to_parquet()))
        )
    print_table(["", "CPU seconds"], [(name, f"{seconds:.1f}") for name, seconds in rows])


if __name__ == "__main__":
    {"study": study, "speed": speed}[sys.argv[1]](*sys.argv[2:])
