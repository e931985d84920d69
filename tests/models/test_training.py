"""However the data arrives, the one training loop gives the same model."""

import subprocess
import sys
import textwrap

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets

import bayesloom as bl
from bayesloom.engine.models.training import device_source

X, Y = datasets.make_blobs(70_000, n_features=3, centers=3, cluster_std=3, random_state=0)
STEPS = {"max_iter": 3, "tol": None}


def normals():
    return [bl.MultivariateNormal(mean, 9 * np.eye(3)) for mean in X[:3]]


# How to make each model, its data, and its labels.
CASES = {
    "normal": (bl.MultivariateNormal, X, None),
    "mixture": (lambda: bl.GeneralMixtureModel(normals()), X, None),
    "classifier": (bl.BayesClassifier, X, Y),
    "semi-supervised": (
        lambda: bl.BayesClassifier(normals(), unlabelled=-1),
        X,
        np.where(np.arange(len(Y)) % 9, -1, Y),
    ),
    "hmm": (lambda: bl.HiddenMarkovModel(normals()), X.reshape(700, 100, 3), None),
    "kmeans": (lambda: bl.KMeans(init=X[:3]), X, None),
    "naive": (bl.NaiveBayes, X, Y),
    "chain": (lambda: bl.MarkovChain(k=2), Y.reshape(700, 100, 1), None),
    "network": (lambda: bl.BayesianNetwork(parents={1: [0], 2: [0, 1]}), np.column_stack([Y, X[:, :2]]), None),
}
WITH_NORMALS = list(CASES)[:5]


def scores(name, data=None, labels=None, **options):
    make, whole, own = CASES[name]
    data, labels = (whole, own) if data is None else (data, labels)
    return make().fit(data, labels, **STEPS, **options).log_probability(whole[:200])


@pytest.mark.parametrize("name", CASES)
def test_threads_batches_memory_maps_and_iterables_agree(name, tmp_path):
    _, data, labels = CASES[name]
    expected, size = scores(name, n_jobs=1), len(data) // 7 + 1
    assert_array_equal(scores(name, n_jobs=3), expected)
    assert_allclose(scores(name, batch_size=size), expected, rtol=1e-10)
    np.save(tmp_path / "x.npy", data)
    assert_allclose(scores(name, np.load(tmp_path / "x.npy", mmap_mode="r"), labels), expected, rtol=1e-10)
    parts = [slice(start, start + size) for start in range(0, len(data), size)]
    batches = [data[part] if labels is None else (data[part], labels[part]) for part in parts]
    assert_allclose(scores(name, batches), expected, rtol=1e-10)
    assert_allclose(scores(name, lambda: iter(batches)), expected, rtol=1e-10)


def test_a_stream_may_bring_classes_and_labels_late():
    frame = pd.DataFrame({"x": X[:900, 0], "colour": np.array(list("rgb"))[Y[:900]], "y": Y[:900]}).sort_values("y")
    stream = ((part[["x", "colour"]], part.y) for _, part in frame.groupby("y"))
    expected = bl.NaiveBayes().fit(frame[["x", "colour"]], frame.y).predict_log_proba(frame)
    assert_allclose(bl.NaiveBayes().fit(stream).predict_log_proba(frame), expected, atol=1e-9)


def test_an_iterator_is_refused_where_it_would_be_read_twice():
    with pytest.raises(bl.Error, match="can be read only once"):
        bl.GeneralMixtureModel(normals()).fit(iter([X]))


def test_summaries_of_separate_models_add_up_to_one_update():
    model = bl.GeneralMixtureModel(normals()).summarize(X[:100]).summarize(X[100:]).from_summaries()
    expected = bl.GeneralMixtureModel(normals()).fit(X, max_iter=1)
    assert_allclose(model.log_probability(X[:99]), expected.log_probability(X[:99]))


def test_minibatches_come_close_on_a_fraction_of_one_pass():
    full = bl.GeneralMixtureModel.from_samples(bl.MultivariateNormal, 3, X, random_state=0)
    options = {"batch_size": 500, "batches_per_epoch": 2, "max_iter": 40, "random_state": 0}
    quick = bl.GeneralMixtureModel.from_samples(bl.MultivariateNormal, 3, X, **options)
    assert len(quick.history) == 40
    assert quick.score(X) > full.score(X) - 0.01


def test_progress_is_reported_and_can_stop_a_fit(capsys):
    seen = []
    model = bl.GeneralMixtureModel(normals()).fit(X, tol=None, progress=lambda it: seen.append(it) or it.number == 2)
    assert [iteration.log_likelihood for iteration in seen] == model.history
    assert len(seen) == 2
    model.fit(X, max_iter=1, progress=True)
    assert "Iteration 1" in capsys.readouterr().out


def test_frozen_components_stay_as_they_are():
    parts = [bl.IndependentComponents([bl.Normal(mean, 3) for mean in row]) for row in X[:2]]
    parts[0].freeze()
    parts[1].distributions[0].freeze()
    bl.GeneralMixtureModel(parts).fit(X[:500])
    assert_array_equal([[part.mean for part in each.parts] for each in parts] == X[:2], [[1, 1, 1], [1, 0, 0]])


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits private memory apart from mapped files.")
def test_a_mixture_fits_under_a_memory_cap_below_the_size_of_its_data(tmp_path):
    data = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (len(X) * 240, 3))
    data.reshape(240, -1)[:] = X.ravel()
    script = f"""
        import resource, numpy as np, psutil, bayesloom as bl
        data = np.load({str(tmp_path / "x.npy")!r}, mmap_mode="r")
        once = np.array(data[:70_000])
        start = bl.GeneralMixtureModel.from_samples(bl.MultivariateNormal, 3, once, max_iter=1, n_jobs=2)
        expected = start.copy().fit(once, max_iter=2, tol=None).log_probability(data[:99])
        # Python and its libraries are loaded by now. The fit gets a third of the data's size on top of them.
        cap = psutil.Process().memory_info().data + data.nbytes // 3
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        start.fit(data, max_iter=2, tol=None)
        np.testing.assert_allclose(start.log_probability(data[:99]), expected, rtol=1e-9)
        np.testing.assert_raises(MemoryError, np.array, data)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("name", CASES)
def test_dask_arrays_are_summarized_on_the_workers(client, name):
    _, data, labels = CASES[name]
    spread = da.from_array(data, chunks=(len(data) // 3, *[2] * (data.ndim - 1))).persist()
    assert_allclose(scores(name, spread, None if labels is None else da.from_array(labels)), scores(name), rtol=1e-10)


def test_dask_frames_agree_on_labels_that_few_partitions_have(client):
    frame = pd.DataFrame({"x": X[:, 0], "colour": np.array(list("rgb"))[Y], "y": Y})
    frame.loc[60_000, ["colour", "y"]] = "rare", 7
    spread = dd.from_pandas(frame, npartitions=10)
    with pytest.warns(bl.ModelWarning, match="collapsed"):
        fits = [bl.NaiveBayes().fit(table[["x", "colour"]], table.y) for table in (frame, spread)]
    assert_allclose(*(model.predict_proba(frame[59_990:60_010]) for model in fits), atol=1e-9)


@pytest.mark.parametrize("name", WITH_NORMALS)
def test_the_array_code_for_the_gpu_agrees_when_numpy_runs_it(name, monkeypatch):
    monkeypatch.setattr(device_source, "import_cupy", lambda: np)
    assert_allclose(scores(name, device="cuda"), scores(name), rtol=1e-10)


def has_gpu():
    try:
        return bool(device_source.import_cupy())
    except bl.Error:
        return False


@pytest.mark.skipif(not has_gpu(), reason="Needs CuPy and a GPU.")
@pytest.mark.parametrize("name", WITH_NORMALS)
def test_the_gpu_agrees_with_the_cpu(name):
    assert_allclose(scores(name, device="cuda"), scores(name), rtol=1e-9)


@pytest.mark.skipif(has_gpu(), reason="There is a GPU.")
def test_no_gpu_is_an_error_and_not_a_fallback():
    with pytest.raises(bl.Error, match='device="cuda" needs'):
        scores("mixture", device="cuda")
