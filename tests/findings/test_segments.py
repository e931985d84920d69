"""Segments and their descriptions, against planted groups and pandas."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import bayesloom

CLAUSE = re.compile(r"(\w+) is (.+) \((.+)% vs (.+)%\)")


def planted(n, seed):
    centres, rng = np.random.default_rng(0).normal(size=(5, 6)) * 3, np.random.default_rng(seed)
    groups = rng.choice(5, n, p=[0.3, 0.25, 0.2, 0.15, 0.1])
    frame = pd.DataFrame(centres[groups] + rng.normal(size=(n, 6)), columns=[*"abcdef"])
    frame["colour"] = np.where(rng.random(n) < 0.8, np.array([*"vwxyz"])[groups], rng.choice([*"vwxyz"], n))
    return frame.mask(rng.random(frame.shape) < 0.1), groups


def meets(column, words):
    """Reads a condition as a person would."""
    if not pd.api.types.is_numeric_dtype(column):
        return column.isin(re.split(", | or ", words))
    ends = [float(number.replace(",", "")) for number in re.findall(r"-?\d[\d.,e-]*", words)]
    if words.startswith(("at least", "at most", "under")):
        return {"at l": column >= ends[0], "at m": column <= ends[0], "unde": column < ends[0]}[words[:4]]
    return column.between(ends[0], ends[-1], inclusive="left" if "under" in words else "both")


def assert_true_of(frame, groups, descriptions):
    for group, description in descriptions.items():
        clauses = CLAUSE.findall(description.replace("; ", "\n"))
        assert 1 <= len(clauses) == len({name for name, *_ in clauses}) <= 3
        for name, words, *stated in clauses:
            known = frame[name].notna() & groups.notna()
            shares = meets(frame[name], words)[known].groupby(groups[known] == group).mean()
            assert [shares[True], shares[False]] == pytest.approx(
                [int(text.strip("<>")) / 100 for text in stated], abs=0.0101
            )
            assert shares[True] > max(shares[False] + 0.15, 0.45)


def test_planted_groups_are_found_described_and_given_new_rows(fit):
    (frame, groups), (new, new_groups) = planted(2000, 1), planted(500, 2)
    model = fit(frame)
    found = model.segments(5)
    # Two of the groups overlap, and a tenth of the cells are blank.
    assert adjusted_rand_score(groups, found["segment"]) > 0.88
    assert found["segment"].value_counts().index.tolist() == [0, 1, 2, 3, 4]
    summary = model.describe_segments(5)
    assert summary["rows"].tolist() == found["segment"].value_counts().tolist()
    assert_true_of(frame, found["segment"], summary["description"])
    assert adjusted_rand_score(new_groups, model.segments(5, frame=new)["segment"]) > 0.88
    assert model.segments(5, frame=frame).equals(found)


@pytest.mark.parametrize("n_groups", [2, 3, 4, 5, 6])
def test_the_default_number_is_that_of_clear_groups(fit, n_groups):
    groups = np.arange(600) % n_groups
    frame = pd.DataFrame(
        8 * np.eye(n_groups)[groups].repeat(2, 1) + np.random.default_rng(0).normal(size=(600, 2 * n_groups))
    )
    assert adjusted_rand_score(groups, fit(frame).segments()["segment"]) > 0.99


NO_GROUPS = {
    "normal": lambda rng: rng.normal(size=(500, 4)),
    "even": lambda rng: rng.random((3000, 2)),
    "skewed": lambda rng: rng.lognormal(size=(100, 30)),
    "one cloud": lambda rng: rng.normal(size=(500, 4)) + 2 * rng.normal(size=(500, 1)),
    "mixed": lambda rng: {"x": rng.normal(size=500), "n": rng.poisson(3, 500), "c": rng.choice([*"abc"], 500)},
}


@pytest.mark.parametrize("kind", NO_GROUPS)
def test_rows_with_no_groups_are_divided_only_on_request(fit, kind):
    frame = pd.DataFrame(NO_GROUPS[kind](rng := np.random.default_rng(0)))
    model = fit(frame.mask(rng.random(frame.shape) < 0.02))
    assert model.describe_segments()["description"].tolist() == ["all the rows, which form no distinct groups"]
    assert model.overview(["segments"])["sentence"].tolist() == ["The rows form no distinct groups."]
    assert len(model.describe_segments(4)) == 4


def test_weights_make_no_groups():
    rng = np.random.default_rng(0)
    model = bayesloom.CrossCat(1, random_state=0).fit(rng.normal(size=(200, 4)), sample_weight=rng.lognormal(size=200))
    assert len(model.describe_segments()) == 1


def test_one_column_can_make_groups_by_itself(fit, penguins):
    rng, groups = np.random.default_rng(0), np.arange(400) % 2
    frame = pd.DataFrame(rng.normal(size=(400, 3)), columns=[*"abc"]).assign(d=8 * groups + rng.normal(size=400))
    assert pd.Series(groups).groupby(fit(frame).segments()["segment"]).nunique().max() == 1
    assert len(fit(penguins).describe_segments(columns=["island"])) == 3


def test_segments_nest_and_outlast_a_change_of_rows(fit, penguins):
    model = fit(penguins)
    for n in range(1, 9):
        coarse, fine = (model.segments(count)["segment"] for count in (n, n + 1))
        assert fine.nunique() == n + 1
        assert coarse.groupby(fine).nunique().max() == 1
        assert_true_of(penguins, fine, model.describe_segments(n + 1)["description"])
    assert adjusted_rand_score(penguins["species"], model.segments()["segment"]) > 0.95
    other = fit(penguins.sample(frac=0.8, random_state=0)).segments(frame=penguins)
    assert adjusted_rand_score(other["segment"], model.segments()["segment"]) > 0.95


def test_only_the_chosen_columns_count(fit, penguins):
    found = fit(penguins).segments(2, ["sex"])["segment"]
    assert found.isna().equals(penguins["sex"].isna())
    assert adjusted_rand_score(found.dropna(), penguins["sex"].dropna()) == 1
    with pytest.raises(bayesloom.Error, match="at most 2 segments"):
        fit(penguins).segments(3, ["sex"])


def test_clusters_are_described_truly(penguins):
    model = bayesloom.CrossCat(4, random_state=0, refine=False).fit(penguins)
    summary = model.describe_clusters("species")
    assert_true_of(penguins, model.clusters("species")["cluster"], summary.query("rows >= 5")["description"])


def test_bql_gives_what_python_does(fit, connect, penguins):
    db, model, chosen = connect(penguins, n_models=1), fit(penguins), ["bill_length_mm", "body_mass_g"]
    clause = "IN THE CONTEXT OF (bill_length_mm, body_mass_g) USING 4 SEGMENTS"
    listed = db.execute(f"LIST SEGMENTS OF p {clause}").set_index("segment")
    assert listed["description"].tolist() == model.describe_segments(4, chosen)["description"].tolist()
    assert db.execute("LIST SEGMENTS OF p USING 2 SEGMENTS ORDER BY rows")["segment"].tolist() == [1, 0]
    for source in ("p", "(SELECT * FROM t) BY p"):
        numbers = db.execute(f"ESTIMATE SEGMENT NUMBER {clause} AS s FROM {source}")["s"]
        assert numbers.fillna(-1).tolist() == model.segments(4, chosen)["segment"].fillna(-1).tolist()
    assert db.execute("LIST CLUSTERS OF p USING MODEL 0 IN THE CONTEXT OF species")["rows"].sum() == len(penguins)
