"""The README's figures: truth beside the peers, and then speed. `make bench` runs this.

    python benchmarks/headline.py [part ...] [--skip-slow-peers] [--tables name ...]

The table goes to standard output, and each measurement behind it to standard error as it is made.
"""

import argparse
import sys
from functools import cache

import findings
import fitting
import imputation
import numpy as np
import pandas as pd
import truth
from harness import print_table
from real_tables import DESIGN_TABLES, diabetes_split
from scipy.stats import gmean

# On the two larger tables, TabularARGN takes about as long as everything else here together.
ARGN_TABLES = ("credit", "churn", "wages", "flights")
LACE_SWEEPS, SHARE_OF_LACE_TIME = 141, 1 / 300
NOT_RUN = "not run"


def log(name, measurement):
    figures = (f"{key} {value:.3f}" for key, value in measurement.items() if not isinstance(value, str))
    print(f"{name}: {', '.join(figures)}", file=sys.stderr, flush=True)
    return measurement


@cache
def measure_model(table_name, model):
    return log(f"{table_name}, {model}", truth.measure_models(table_name, [model]).loc[model].dropna())


def span(values, number_format):
    """The least and the greatest, or one figure if they are written alike."""
    return " to ".join(dict.fromkeys(format(end, number_format) for end in (min(values), max(values))))


def of_tables(names):
    return names[0] if len(names) == 1 else f"{len(names)} tables"


class Headline:
    """Each public method is a part, and yields its rows: what is measured, our figure, the peer, and its figure."""

    def __init__(self, chosen_tables, runs_slow_peers):
        self._chosen_tables, self._runs_slow_peers = chosen_tables, runs_slow_peers

    def _tables(self, names):
        return [name for name in names if not self._chosen_tables or name in self._chosen_tables]

    def _beside(self, model, names, measure, figure, summarize):
        """The row that compares one of `truth.py`'s figures with that of another of its models."""
        if names := self._tables(names):
            ours, theirs = (
                summarize([measure_model(name, own)[figure] for name in names])
                if own != "argn" or self._runs_slow_peers
                else NOT_RUN
                for own in ("bayesloom", model)
            )
            yield measure.format(of_tables(names)), ours, truth.MODELS[model][0], theirs

    def effects(self):
        measure = "Clear GROUP BY effects that simulated rows get wrong, {}"
        for model, names in (("argn", ARGN_TABLES), ("plain", DESIGN_TABLES)):
            yield from self._beside(model, names, measure, "Wrong", lambda shares: span(shares, ".1%"))

    def prediction(self):
        measure = "Share of a blind guess's loss saved on held-out cells, mean of {}"
        yield from self._beside("trees", DESIGN_TABLES, measure, "Skill", lambda shares: f"{np.mean(shares):.0%}")

    def imputation(self):
        if names := self._tables(imputation.TABLES):
            found = pd.DataFrame(log(name, imputation.measure_imputation(name)) for name in names)
            ours, theirs = (f"{gmean(errors):.2f}" for errors in (found.error, found.peer_error))
            yield f"Error in filled blanks, geometric mean of {of_tables(names)}", ours, "MissForest", theirs

    def mistakes(self):
        if names := self._tables(findings.MISTAKE_TABLES):
            findings.load_kernels()
            means = pd.DataFrame(log(name, findings.measure_mistakes(name)) for name in names).mean()
            measure = f"Average precision in finding planted mistakes, mean of {of_tables(names)}"
            yield measure, f"{means.precision:.2f}", "boosted trees", f"{means.peer_precision:.2f}"

    def fitting(self):
        measure = "CPU seconds to fit {}"
        yield from self._beside("argn", ARGN_TABLES, measure, "Fitting", lambda seconds: f"{sum(seconds):.0f}")

    def lace(self):
        """Our time limit is a share of Lace's time, so without Lace there is nothing to measure."""
        if self._runs_slow_peers and self._tables(["diabetes"]):
            split = diabetes_split()
            peer_seconds, peer_score = fitting.run_lace(split, [LACE_SWEEPS])[LACE_SWEEPS]
            seconds, scores = fitting.fit_plain(split, max_seconds=SHARE_OF_LACE_TIME * peer_seconds)
            yield (
                f"CPU seconds for one plain CrossCat model of {len(split.train):,} rows (held-out nats a row)",
                f"{seconds:.2f} ({np.mean(scores):.1f})",
                f"Lace, {LACE_SWEEPS} sweeps",
                f"{peer_seconds:.0f} ({peer_score:.1f})",
            )


PARTS = ("effects", "prediction", "imputation", "mistakes", "fitting", "lace")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"some of {', '.join(PARTS)}; by default all")
    parser.add_argument("--skip-slow-peers", action="store_true", help="neither install nor run TabularARGN and Lace")
    table_names = sorted({*DESIGN_TABLES, *imputation.TABLES})
    parser.add_argument("--tables", nargs="+", choices=table_names, metavar="name", help="some of %(choices)s")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    truth.load_kernels()
    headline = Headline(arguments.tables, not arguments.skip_slow_peers)
    rows = [row for part in arguments.parts or PARTS for row in getattr(headline, part)()]
    print_table(["Measure", "bayesloom", "Peer", "Its figure"], rows)
