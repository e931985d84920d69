"""The stages of annealing: how many rows each has, and how much work is done on them."""

from typing import NamedTuple

from bayesloom.engine.crosscat import tuning


class Stage(NamedTuple):
    n_rows: int
    # When there is no time limit: how many sweeps, and how many turns of each kind of proposal.
    n_sweeps: int
    n_search_turns: int
    moves_columns: bool

    @property
    def sweep_work(self) -> int:
        """The work of its sweeps, in visits to a row."""
        n_visits = min(self.n_rows, tuning.LARGE_ROWS) + 2 * tuning.CALL_OVERHEAD_ROWS
        return (self.n_sweeps + self.moves_columns) * n_visits

    @property
    def search_work(self) -> int:
        """The work of its search, in the same unit."""
        return tuning.SWEEPS_PER_SEARCH_TURN * self.n_search_turns * (self.n_rows + 4 * tuning.CALL_OVERHEAD_ROWS)

    @property
    def work(self) -> int:
        return self.sweep_work + self.search_work


def plan_stages(n_rows: int) -> list[Stage]:
    """The stages for a table of this many rows."""
    sizes = _list_sizes(n_rows)
    searched = _choose_searched(sizes)
    return [
        Stage(
            size,
            _count_sweeps(size, n_rows),
            _count_search_turns(size) if position in searched else 0,
            _moves_columns(size, n_stages_left=len(sizes) - 1 - position),
        )
        for position, size in enumerate(sizes)
    ]


def _list_sizes(n_rows: int) -> list[int]:
    sizes = [min(n_rows, tuning.FIRST_ROWS)]
    while sizes[-1] < n_rows:
        growth = tuning.GROWTH if sizes[-1] <= tuning.LARGE_ROWS else tuning.GROWTH**2
        sizes.append(min(round(sizes[-1] * growth), n_rows))
    return sizes + [n_rows] * max(tuning.FEWEST_STAGES - len(sizes), tuning.FINAL_STAGES)


def _choose_searched(sizes: list[int]) -> set[int]:
    """The positions of the last stage that is small enough to search, and then of the last at each much smaller size.

    A table that starts whole is searched before half way, which leaves its new views longer to settle.
    """
    searched, largest = set(), float(tuning.SMALL_ROWS)
    for position, size in reversed(list(enumerate(sizes))):
        end = len(sizes) // 2 - 1 if size == sizes[0] else len(sizes) - tuning.FINAL_STAGES
        if size <= largest and position < end:
            searched.add(position)
            largest = size / tuning.SEARCH_GROWTH
    return searched


def _count_search_turns(size: int) -> int:
    """The extra turns dwindle once a sample has over twice the first rows."""
    cheap = 2 * tuning.FIRST_ROWS
    return tuning.FEWEST_SEARCH_TURNS + tuning.EXTRA_SEARCH_TURNS * cheap // max(size, cheap)


def _count_sweeps(size: int, n_rows: int) -> int:
    if size <= tuning.SMALL_ROWS:
        return tuning.SMALL_SWEEPS
    return tuning.MEDIUM_SWEEPS if size < n_rows <= tuning.LARGE_ROWS else 1


def _moves_columns(size: int, n_stages_left: int) -> bool:
    is_due = n_stages_left % tuning.STAGES_PER_COLUMN_MOVE == 1
    return size <= tuning.SMALL_ROWS or (size <= tuning.LARGE_ROWS and is_due)
