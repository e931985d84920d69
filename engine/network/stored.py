"""Saving trained networks as plain arrays, and loading them."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.network.architecture import aligned_singles, build_layout
from bayesloom.engine.network.features import Encoder, Features
from bayesloom.engine.network.hyperparameters import Shape
from bayesloom.engine.network.kernels import Anchors, Network
from bayesloom.engine.network.states import Committee


def pack(committee: Committee) -> Arrays:
    """The arrays that store a committee. Their keys are part of the file format."""
    header = {"shape": committee.shape, "features": [own.to_json() for own in committee.encoder.features]}
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "order": committee.order,
        "groups": committee.groups,
        "weights": np.array([network.weights for network in committee.networks]),
        "trust": committee.networks[0].trust,
    }
    for number, network in enumerate(committee.networks):
        arrays |= {f"anchor_{name}_{number}": part for name, part in network.anchors._asdict().items()}
    return arrays


def unpack(arrays: Arrays, shares: Mapping[int, float]) -> Committee:
    """Load a committee of the networks whose numbers are in `shares`, weighted by those shares."""
    header = json.loads(arrays["header"].tobytes())
    encoder, shape = Encoder([Features.from_json(own) for own in header["features"]]), Shape(*header["shape"])
    layout, networks = build_layout(encoder, shape), []
    for number in shares:
        weights = aligned_singles(layout.head_starts[-1])
        weights[:] = arrays["weights"][number]
        anchors = Anchors(*(np.array(arrays[f"anchor_{name}_{number}"]) for name in Anchors._fields))
        networks.append(Network(layout, anchors, weights, np.array(arrays["trust"])))
    return Committee(encoder, shape, arrays["order"], arrays["groups"], networks, np.array(list(shares.values())))
