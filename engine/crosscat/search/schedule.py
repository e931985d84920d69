"""The stages of annealing: how many rows each has, and how much work is done on them."""

from typing import NamedTuple

_FIRST_ROWS = 300
_GROWTH = 1.15
_FEWEST_STAGES = 12
# The last stages are left to the exact kernels.
_FINAL_STAGES = 4
# A table that starts whole is searched half way, which is this many stages sooner.
_SETTLING_STAGES = 3
# Up to this size, views are searched, rows are swept several times a stage, and columns move at every one.
SMALL = 10_000
SWEEPS_WHILE_SMALL = 3
_STAGES_PER_COLUMN_MOVE = 4
# Past this size, growth is twice as fast, columns stay put, and a sweep covers only a sample of the rows.
MOST_VISITS = 150_000
SEARCH_GROWTH = 4
# The Python around a call into the kernels costs as much as this many rows.
OVERHEAD = 500


class Stage(NamedTuple):
    n_rows: int
    # When there is no time limit: how many sweeps, and how many turns of splitting views and of merging them.
    sweeps: int
    proposals: int
    moves_columns: bool

    @property
    def sweeping(self) -> int:
        """The work of its sweeps, in visits to a row."""
        return (self.sweeps + self.moves_columns) * (min(self.n_rows, MOST_VISITS) + 2 * OVERHEAD)

    @property
    def searching(self) -> int:
        """The work of its search, in the same unit."""
        return 5 * self.proposals * (self.n_rows + 4 * OVERHEAD)


def schedule(n_rows: int) -> list[Stage]:
    sizes = _sizes(n_rows)
    searched = _searched(sizes)
    return [
        Stage(
            size,
            _sweeps(size, n_rows),
            _proposals(size) if position in searched else 0,
            _moves_columns(size, to_go=len(sizes) - 1 - position),
        )
        for position, size in enumerate(sizes)
    ]


def _sizes(n_rows: int) -> list[int]:
    sizes = [min(n_rows, _FIRST_ROWS)]
    while sizes[-1] < n_rows:
        growth = _GROWTH if sizes[-1] <= MOST_VISITS else _GROWTH**2
        sizes.append(min(round(sizes[-1] * growth), n_rows))
    return sizes + [n_rows] * max(_FEWEST_STAGES - len(sizes), _FINAL_STAGES)


def _searched(sizes: list[int]) -> set[int]:
    """The last stage that is small enough to search, and then the last at each much smaller size."""
    searched, largest = set(), float(SMALL)
    for position, size in reversed(list(enumerate(sizes))):
        reserved = _FINAL_STAGES + (_SETTLING_STAGES if size == sizes[0] else 0)
        if size <= largest and position < len(sizes) - reserved:
            searched.add(position)
            largest = size / SEARCH_GROWTH
    return searched


def _proposals(size: int) -> int:
    """From seven turns where they are cheap down to two."""
    return 2 + 3000 // max(size, 600)


def _sweeps(size: int, n_rows: int) -> int:
    if size <= SMALL:
        return SWEEPS_WHILE_SMALL
    return 2 if size < n_rows <= MOST_VISITS else 1


def _moves_columns(size: int, to_go: int) -> bool:
    return size <= SMALL or (size <= MOST_VISITS and to_go % _STAGES_PER_COLUMN_MOVE == 1)
