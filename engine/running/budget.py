"""How a time limit is spent. Every decision about that is made here.

A `JobBudget` divides a job's limit among its models and their refinement. Each fit is told its part in `Plan.seconds`,
and keeps to it with a `FitBudget`. Within annealing, a `StepPacer` divides that again among the steps.
"""

import math
import statistics
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

# A refinement gets at most this share of a job's limit, and at most this many times the seconds that it usually takes.
_REFINEMENT_SHARE, _MOST_REFINEMENT_TIME = 0.4, 2
# It is left out if that buys less than this share of its usual work.
_LEAST_REFINEMENT_EFFORT = 0.1
# However much other turns have overrun, a model keeps this share of its turn.
_LEAST_TURN_SHARE = 0.1
# The share of a fit's seconds that is for annealing; the rest is for packing the model.
ANNEALING_SHARE = 0.95
# The share of a refinement's seconds that is for training; the rest is for judging.
TRAINING_SHARE = 0.85
# However long the limit, annealing does at most this many times its usual work.
_MOST_STRETCH = 10
# Work that cannot be skipped is given this many times what it has cost so far, since clusters multiply.
_RESERVE_MARGIN = 1.3


def share_of(part: float, whole: float) -> float:
    """The share of a limit that has been used: 0 if it is infinite, and 1 if it is nothing."""
    return 0.0 if math.isinf(whole) else part / whole if whole else 1.0


class JobBudget:
    """A job's time limit, from the moment that this is made. Where there is none, every share is infinite."""

    def __init__(self, seconds: float | None, refinement_seconds: float = 0) -> None:
        """`refinement_seconds` is how long the job's refinement takes if nothing limits it."""
        limit = math.inf if seconds is None else seconds
        kept = min(_REFINEMENT_SHARE * limit, _MOST_REFINEMENT_TIME * refinement_seconds)
        self.affords_refinement = kept >= _LEAST_REFINEMENT_EFFORT * refinement_seconds
        self._kept_for_refinement = kept if self.affords_refinement else 0.0
        self._end = time.monotonic() + limit
        self._overruns = deque([0.0], maxlen=8)

    @property
    def seconds_left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    @property
    def seconds_left_for_models(self) -> float:
        return max(self.seconds_left - self._kept_for_refinement, 0)

    @property
    def seconds_for_refinement(self) -> float:
        """All that is left. Models that overran the limit do not take what was kept for it."""
        return max(self.seconds_left, self._kept_for_refinement, 1e-3)

    def seconds_per_model(self, n_models: int, n_threads: int) -> float:
        """Each model's seconds over all its turns. Models go in waves, and the last needs as long as the first."""
        return self.seconds_left_for_models / math.ceil(n_models / n_threads)

    @contextmanager
    def time_turn(self, n_waiting: int, n_threads: int) -> Iterator[float]:
        """Give the most seconds for one model's turn, and note by how much the block overruns them.

        The `n_waiting` models that have had no turn share what is left, less what loading and saving each will take.
        """
        started, share = time.monotonic(), self.seconds_left_for_models / max(n_waiting / n_threads, 1)
        allowed = max(share - statistics.fmean(self._overruns.copy()), _LEAST_TURN_SHARE * share)
        yield allowed
        self._overruns.append(max(time.monotonic() - started - allowed, 0))


class FitBudget:
    """One fit's seconds, from the moment that this is made."""

    def __init__(self, seconds: float | None, working_share: float) -> None:
        """The fit's main loop may use `working_share` of them; the rest is for finishing."""
        self.seconds = math.inf if seconds is None else seconds
        self._started = time.monotonic()
        self._deadline = self._started + working_share * self.seconds

    @property
    def is_limited(self) -> bool:
        return math.isfinite(self.seconds)

    @property
    def fraction_spent(self) -> float:
        return share_of(time.monotonic() - self._started, self.seconds)

    @property
    def working_seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def refund(self, seconds: float) -> None:
        """Give the main loop back some seconds that were not its own doing."""
        self._deadline += seconds

    def count_affordable(self, seconds_each: float, most: int) -> int:
        """How many more steps of this length the main loop has time for, up to `most`."""
        return int(min(self.working_seconds_left / max(seconds_each, 1e-9), most))


class StepPacer:
    """Decides how often each of a sequence of steps repeats: as scheduled, but within its share of a fit's time.

    Work is in any unit that is roughly proportional to time. A step that gets no turn hands its share to the next, so
    a short limit thins out the steps evenly, and does not spend everything on the first ones.
    """

    def __init__(self, budget: FitBudget, work: float, may_stretch: bool) -> None:
        """`work` is that of all the steps. If it `may_stretch`, steps repeat beyond their schedule to use the time."""
        self.work_left = work
        self._budget = budget
        self._stretch = _MOST_STRETCH if may_stretch and budget.is_limited else 1
        self._reserved_seconds = self._skipped_work = self._seconds_per_work = 0.0

    @contextmanager
    def time_compulsory_work(self, amount: float, amount_to_come: float) -> Iterator[None]:
        """Time a block of work that no limit can skip, and keep back enough for what is to come of it."""
        started = time.monotonic()
        yield
        if amount:
            self._reserved_seconds = _RESERVE_MARGIN * (time.monotonic() - started) / amount * amount_to_come

    def turns(self, n_scheduled: int, work: float, is_essential: bool = False) -> Iterator[int]:
        """Yield once for each turn of a step whose scheduled turns are `work` in all.

        A turn is taken if at least half of it would fit. A step that `is_essential` gets one if any time is left.
        """
        started, share = time.monotonic(), (work + self._skipped_work) / (self.work_left + self._skipped_work)
        allowed = share * (self._budget.working_seconds_left - self._reserved_seconds)
        self.work_left, self._skipped_work = self.work_left - work, self._skipped_work + work
        turn_seconds = 0.0 if is_essential else self._seconds_per_work * work / n_scheduled
        for turn in range(n_scheduled * self._stretch):
            if time.monotonic() - started + turn_seconds / 2 >= allowed:
                return
            yield turn
            turn_seconds, self._skipped_work = (time.monotonic() - started) / (turn + 1), 0.0
            if not is_essential:
                self._seconds_per_work = turn_seconds * n_scheduled / work
