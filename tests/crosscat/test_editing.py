import numpy as np
import pandas as pd
import pytest
from crosscat_support import Table

import bayesloom
from bayesloom.engine.edits import EnsureDependent, EnsureIndependent, EnsureSingletonView, MoveRows, SetConcentration

A, B, C, NOISE, MORE_NOISE = range(5)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 200)
    frame = pd.DataFrame(8 * group[:, None] + rng.normal(size=(200, 3)), columns=list("abc"))
    return Table(frame.assign(noise=rng.normal(size=200), more_noise=rng.choice(list("xyz"), 200)))


def edit(table, *edits, sweeps=0):
    edited = table.learner.edit(table.fit(), edits, np.random.default_rng(1))
    return table.fit(previous=edited, iterations=sweeps)


@pytest.mark.parametrize("sweeps", [0, 10])
@pytest.mark.parametrize(
    ("edits", "together", "apart"),
    [
        ([EnsureIndependent(range(5))], [], [(A, B), (A, C), (B, C), (NOISE, MORE_NOISE)]),
        ([EnsureDependent(range(5))], [(A, NOISE), (B, MORE_NOISE)], []),
        ([EnsureDependent([NOISE, MORE_NOISE])], [(NOISE, MORE_NOISE)], []),
        ([EnsureSingletonView([A, NOISE])], [(A, NOISE), (B, C)], [(A, B), (NOISE, C)]),
        ([EnsureIndependent(range(5)), EnsureDependent([A, NOISE], anchor=B)], [(A, B), (A, NOISE)], [(A, C)]),
        ([EnsureDependent(range(5)), EnsureIndependent([A, B])], [(A, NOISE)], [(A, B)]),
        ([EnsureDependent([A, NOISE]), EnsureDependent([NOISE, MORE_NOISE])], [(A, MORE_NOISE)], []),
    ],
)
def test_what_is_ensured_of_variables_lasts(table, edits, together, apart, sweeps):
    view_of = edit(table, *edits, sweeps=sweeps)["view_of"]
    assert all(view_of[first] == view_of[second] for first, second in together)
    assert all(view_of[first] != view_of[second] for first, second in apart)


@pytest.mark.parametrize("variable", [A, NOISE])
def test_rows_move_to_the_cluster_named(table, variable):
    [model] = table.load(edit(table, MoveRows([5], variable), MoveRows([2, 9], variable, anchor=5))).models
    clusters = model.clusters(model.view_of[variable], table.dataset.rowids)
    assert list(table.dataset.rowids[clusters == clusters[4]]) == [2, 5, 9]


def test_concentrations_are_set(table):
    edited = edit(table, SetConcentration(2.5), SetConcentration(7.0, A))
    assert edited["view_concentration"] == 2.5
    assert edited["concentrations"][edited["view_of"][A]] == 7.0


def test_an_absent_row_is_named(table):
    with pytest.raises(bayesloom.Error, match="no row 999"):
        edit(table, MoveRows([999], A))
