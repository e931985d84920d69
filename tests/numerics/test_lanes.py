import numba
import numpy as np
import pytest

from bayesloom.engine.numerics import lanes


def apply(function, values):
    @numba.njit
    def run(values, results, width):
        for offset in range(0, len(values), width):
            lanes.store(results, offset, function(lanes.load(values, offset)))

    results = np.empty_like(values)
    run(values, results, 64 // values.itemsize)
    return results


@pytest.mark.parametrize(("dtype", "bound"), [(np.float32, 4e-7), (np.float64, 1e-15)])
@pytest.mark.parametrize("name", ["log", "log1p"])
def test_relative_error_of_logarithms(name, dtype, bound):
    limits = np.finfo(dtype)
    spread = np.exp(np.linspace(np.log(limits.tiny * 1e4), np.log(limits.max / 2), 1 << 16, dtype=np.float64))
    values = np.concatenate([spread, np.linspace(0.25, 4, 1 << 16)]).astype(dtype)
    exact = getattr(np, name)(values.astype(np.longdouble))
    assert (np.abs(apply(getattr(lanes, name), values) - exact) <= bound * np.abs(exact)).all()


@pytest.mark.parametrize(("dtype", "reach", "bound"), [(np.float32, 79, 4e-7), (np.float64, 699, 1e-15)])
def test_relative_error_of_exp(dtype, reach, bound):
    values = np.linspace(-reach, reach, 1 << 17).astype(dtype)
    errors = np.abs(apply(lanes.exp, values) / np.exp(values.astype(np.longdouble)) - 1)
    # Rounding x itself by half a unit moves exp(x) by |x| times that, so the bound grows with x.
    assert (errors <= bound * np.maximum(np.abs(values) / 4, 1)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_underflows_to_zero(dtype):
    assert not apply(lanes.exp, np.repeat(np.array([-800, -1e30, -np.inf, -1e4], dtype), 4)).any()


def test_running_sum():
    values = np.arange(16, dtype=np.float32)
    np.testing.assert_array_equal(apply(lanes.running_sum, values), values.cumsum())
