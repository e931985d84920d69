"""Each cell given the rest of its row, from one pass over the row."""

import numpy as np
import pandas as pd
from crosscat_support import Table


def test_one_pass_agrees_with_blanking_each_cell_in_each_model():
    rng = np.random.default_rng(0)
    group, shared = rng.integers(0, 3, 600), rng.normal(size=600)
    frame = pd.DataFrame(
        {
            "label": np.array(list("abc"))[group],
            "linked": 9 * group + shared,
            "also_linked": np.round(shared + rng.normal(0, 0.2, 600), 1),
            "count": rng.poisson(1 + 4 * group).astype(float),
            "spiky": np.where(rng.random(600) < 0.4, 0, rng.exponential(1 + group)),
            "noise": rng.normal(size=600),
        }
    ).mask(rng.random((600, 6)) < 0.1)
    table = Table(frame, {"count": "counts"}, informative_blanks=["spiky"])
    ensemble, targets = table.ensemble(3), [4, 0, 2, 1, 3, 5]
    assert (ensemble.components.block_of >= 0).any()
    rows = table.rows.copy()
    rows[:2, 1] = 1e4, -30

    def by_blanking(model, target):
        rest = np.where(np.arange(6) == target, np.nan, rows)
        return np.where(np.isnan(rows[:, target]), np.nan, model.log_probability(rest) - model.log_probability(rows))

    expected = np.mean([[by_blanking(model, target) for target in targets] for model in ensemble.models], axis=0).T
    np.testing.assert_allclose(ensemble.surprisals(rows, targets), expected, rtol=1e-7, atol=1e-7)
    np.testing.assert_allclose(ensemble.surprisals(rows, [2]), expected[:, [2]], rtol=1e-7, atol=1e-7)
