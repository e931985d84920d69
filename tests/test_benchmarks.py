"""The benchmarks' judges give known answers, their data is read from a local folder, and their scripts still import."""

import gzip
import importlib
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


def related_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(["left", "right"], n_rows)
    return pd.DataFrame({"kind": kind, "x": rng.normal(np.where(kind == "left", -5, 5)), "y": rng.normal(size=n_rows)})


def with_relation_broken(table):
    return table.assign(kind=np.random.default_rng(9).permutation(table["kind"].to_numpy()))


def test_every_script_imports():
    # The one for GPUs needs PyTorch. A process of their own keeps names such as `models` apart from the tests'.
    names = sorted(path.stem for path in BENCHMARKS.glob("*.py") if path.stem != "models_gpu")
    subprocess.run([sys.executable, "-c", f"import {', '.join(names)}"], cwd=BENCHMARKS, check=True)


def test_the_share_of_wrong_effects_counts_those_that_were_lost(load):
    wrong = load("measures").share_of_effects_wrong
    # Two pairs of equal columns, in all combinations: each pair has eight effects, and there are no others.
    first, second = np.tile(["p", "p", "q", "q"], 500), np.tile(["p", "q"], 1000)
    real = pd.DataFrame({"a": first, "b": first, "c": second, "d": second})
    unrelated = np.repeat(["p", "q"], 1000)
    assert wrong(real, real) == 0
    assert wrong(real, real.assign(b=unrelated)) == 0.5
    assert wrong(real, real.assign(b=unrelated, d=unrelated)) == 1


def test_detection_and_nearness_tell_fresh_rows_from_broken_and_copied_ones(load):
    measures, (train, test, fresh) = load("measures"), (related_rows(1000, seed) for seed in range(3))
    # Both figures have standard errors of about 0.02 here.
    assert measures.detection_auc(train, test, fresh) == pytest.approx(0.5, abs=0.06)
    assert measures.share_nearer_to_train(train, test, fresh) == pytest.approx(0.5, abs=0.06)
    # Half of the broken rows are impossible, and the others look real.
    assert measures.detection_auc(train, test, with_relation_broken(fresh)) == pytest.approx(0.75, abs=0.06)
    assert measures.share_nearer_to_train(train, test, train) == 1


def test_skill_is_the_share_of_a_blind_loss_that_is_saved(load):
    table = pd.DataFrame({"label": ["p", "q"] * 2, "number": [-4.0, -4.0, 4.0, 4.0]})
    # A quarter of the blind loss is left for the number, and half of it for the label.
    answers = {"label": np.full(4, np.sqrt(0.5)), "number": np.array([-3.0, -5.0, 3.0, 5.0])}
    assert load("measures").prediction_skill(table, table, answers.get) == pytest.approx((0.75 + 0.5) / 2)


def test_a_planted_table_knows_its_true_score(load):
    planted_table = load("planted").planted_table
    # Noise alone is standard normal, and uniform over five labels.
    noise = planted_table(10, n_columns=0, n_noise=2)
    assert noise.true_score == pytest.approx(stats.norm.logpdf(noise.test["noise0"]).mean() - np.log(5))
    # For a number and a label, a histogram of many rows comes within its bias of the truth.
    pair = planted_table(200_000, n_columns=2, n_views=1)
    train, test = (part.assign(c0=np.floor(part["c0"] * 4)) for part in (pair.train, pair.test))
    densities = 4 * train.value_counts(normalize=True).reindex(pd.MultiIndex.from_frame(test))
    assert pair.true_score == pytest.approx(np.log(densities).mean(), abs=0.01)


def test_planted_mistakes_are_the_cells_that_changed(load):
    clean = related_rows(1000, 0)
    spoilt, is_wrong = load("planted_mistakes").plant_mistakes(clean)
    assert np.array_equal(is_wrong, spoilt != clean)
    assert is_wrong.sum() == is_wrong.any(axis=1).sum() == 20


def test_files_in_the_local_folder_need_no_download(load, monkeypatch, tmp_path):
    public_data = load("public_data")
    monkeypatch.setenv("BAYESLOOM_BENCHMARK_DATA", str(tmp_path))
    monkeypatch.setattr(public_data.pooch, "retrieve", lambda *_, **__: pytest.fail("It tried to download."))
    (tmp_path / "satellites.csv").write_text("name\n")
    with zipfile.ZipFile(tmp_path / "diabetes.zip", "w") as archive:
        archive.writestr("diabetic_data.csv", "age\n50\n")
    assert public_data.satellites_file() == tmp_path / "satellites.csv"
    assert gzip.decompress(public_data.hospital_file().read_bytes()) == b"age\n50\n"
