"""Encoding many values on a grid takes a short cut."""

import numpy as np
import pandas as pd

from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.inference.schema import Schema
from bayesloom.engine.network.features import Encoder, Features


def test_many_values_are_encoded_as_a_few_at_a_time_are():
    rng = np.random.default_rng(0)
    schema = Schema(pd.DataFrame({"tenths": rng.poisson(30, 3000) / 10}), {}, ())
    values = schema.dataset.column(0)
    encoder = Encoder([Features.learn(Coding.learn(schema.variables[0], values, rng), values)])
    for rows in (values[:, None], np.append(values, 3.02)[:, None]):
        parts = [encoder.encode(part, is_target=True) for part in np.array_split(rows, 10)]
        for whole, pieces in zip(encoder.encode(rows, is_target=True), zip(*parts, strict=True), strict=True):
            np.testing.assert_array_equal(whole, np.concatenate(pieces))
