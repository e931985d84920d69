import numpy as np
import pytest

from bayesloom.engine.inference.consensus import consensus_of


def test_one_partition_is_kept_and_numbered_by_size():
    groups, confidence = consensus_of(np.array([[5, 0, 0, 2, 0, 2]]), np.ones(1))
    assert groups.tolist() == [2, 0, 0, 1, 0, 1]
    assert confidence.tolist() == [1] * 6


def test_an_item_that_one_model_misplaces_follows_the_others():
    groups, confidence = consensus_of(np.array([[0, 0, 0, 1, 1], [1, 1, 1, 0, 0], [0, 0, 1, 1, 1]]), np.full(3, 1 / 3))
    assert groups.tolist() == [0, 0, 0, 1, 1]
    # In the third model, one of item 2's three companions is in its group, and two of item 3's are in theirs.
    assert confidence.tolist() == pytest.approx([1, 1, (2 + 1 / 3) / 3, (2 + 2 / 3) / 3, (2 + 2 / 3) / 3])


def test_the_consensus_of_noisy_partitions_is_better_than_each():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 50_000, p=[0.5, 0.3, 0.2])
    noisy = [
        rng.permutation(3)[np.where(rng.random(50_000) < 0.2, rng.integers(0, 3, 50_000), truth)] for _ in range(7)
    ]
    # Each partition is right about 87% of the time.
    assert np.mean(consensus_of(np.array(noisy), np.full(7, 1 / 7)).groups == truth) > 0.99
