"""Weighing the same wide rows only once.

Each variable that a query mentions costs some tens of microseconds however few the rows are. Filling
every blank of a wide table, or asking many questions under the same conditions, would pay that each time.
"""

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.crosscat.query.components import Components
from bayesloom.engine.crosscat.query.weighing import RowPosteriors, weigh

_MOST_FLOATS = 1 << 22


class RowCache:
    def __init__(self, parts: Components) -> None:
        self._parts = parts
        self._known: dict[bytes, Floats] = {}
        self._bounds = np.cumsum([len(parts.models), parts.widths.sum()])
        self.capacity = _MOST_FLOATS // int(self._bounds[-1] + len(parts.view_of))

    def weigh(self, rows: Floats) -> RowPosteriors:
        """The rows weighed in every view."""
        parts, keys = self._parts, [row.tobytes() for row in rows]
        # Another thread may replace the dictionary meanwhile, but never removes from this one.
        known = self._known = self._known if len(self._known) <= self.capacity else {}
        if new := [place for place, key in enumerate(keys) if key not in known]:
            weighed = weigh(parts, rows[new], {}, np.arange(len(parts.widths)))
            points = np.full(rows[new].shape, np.nan)
            for variable, column in weighed.points.items():
                points[:, variable] = column
            entries = np.hstack([weighed.totals, weighed.posterior, points])
            known.update((keys[place], entry) for place, entry in zip(new, entries, strict=True))
        totals, posterior, points = np.split(np.array([known[key] for key in keys]), self._bounds, axis=1)
        return RowPosteriors(totals, posterior, parts.starts, dict(enumerate(points.T)))
