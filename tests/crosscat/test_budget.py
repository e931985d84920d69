"""How a time limit is divided, on a clock that only the test moves."""

import math
from types import SimpleNamespace

import pytest

from bayesloom.engine.running import budget
from bayesloom.engine.running.budget import FitBudget, JobBudget, StepPacer


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def count_turns(clock, seconds, may_stretch=False):
    """The turns that each of 20 steps gets, where two are scheduled and each takes a second."""
    pacer, counts = StepPacer(FitBudget(seconds, 1), 40, may_stretch), []
    for _ in range(20):
        counts.append(0)
        for _ in pacer.turns(2, 2):
            clock.now += 1
            counts[-1] += 1
    return counts


def test_the_schedule_is_kept_if_there_is_time(clock):
    assert count_turns(clock, None, may_stretch=True) == count_turns(clock, 60) == [2] * 20


def test_a_long_limit_is_used_up_to_ten_times_the_schedule(clock):
    assert count_turns(clock, 100, may_stretch=True) == [5] * 20
    assert count_turns(clock, 10_000, may_stretch=True) == [20] * 20


def test_a_short_limit_thins_the_steps_evenly(clock):
    counts = count_turns(clock, 8)
    # A turn is taken if half of it fits, so each count can be one off.
    assert sum(counts) == pytest.approx(8, abs=1)
    assert sum(counts[10:]) == pytest.approx(4, abs=1)


def test_time_is_kept_back_for_work_that_cannot_be_skipped(clock):
    pacer = StepPacer(FitBudget(10, 1), 1, may_stretch=False)
    with pacer.time_compulsory_work(1, amount_to_come=9):
        clock.now += 1
    assert not list(pacer.turns(1, 1, is_essential=True))


def test_a_refinement_keeps_its_share_when_the_models_overrun(clock):
    job = JobBudget(10, refinement_seconds=20)
    assert job.seconds_per_model(n_models=5, n_threads=2) == pytest.approx(6 / 3)
    clock.now += 30
    assert (job.seconds_left, job.seconds_for_refinement) == (0, 4)


def test_a_refinement_that_would_get_too_little_leaves_its_time_to_the_models(clock):
    job = JobBudget(1, refinement_seconds=20)
    assert (job.affords_refinement, job.seconds_left_for_models) == (False, 1)
    unlimited = JobBudget(None, refinement_seconds=20)
    assert (unlimited.affords_refinement, unlimited.seconds_for_refinement) == (True, math.inf)
