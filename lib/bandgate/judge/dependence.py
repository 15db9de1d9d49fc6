"""Which cases rise and fall together, and so must be resampled together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bandgate.judge.cases import Cases, distinct, period_starts
from bandgate.judge.credits import Target
from bandgate.metrics import Indices, effective_count


@dataclass(frozen=True, slots=True)
class Dependence:
    """The ways to cluster the cases. None stands for every case on its own.

    Usually there is one: by group, else by day, else none. Entities that recur across those
    clusters tie them together, and add two more: by entity, and by entity within cluster.
    """

    unit: str
    clusterings: tuple[Indices | None, ...]

    @classmethod
    def of(cls, cases: Cases) -> Self:
        """Read the dependence from the rows' groups, times and entities."""
        rows = cases.rows
        if rows.groups is not None:
            unit, codes = "group", distinct(cases.inherit(rows.groups))[1]
        elif rows.times is not None:
            unit, codes = "day", distinct(cases.inherit(period_starts(rows.times, "day")))[1]
        else:
            return cls("row" if rows.entities is None else "entity", (None,))
        if rows.entities is None:
            return cls(unit, (codes,))
        entities, entity = distinct(cases.inherit(rows.entities))
        cells, cell = distinct(codes * len(entities) + entity)
        if len(cells) == len(entities):
            return cls(unit, (codes,))
        return cls(f"{unit} and entity", (codes, entity, cell if len(cells) < len(cases) else None))

    def variance(self, by_clustering: Sequence[float]) -> float:
        """One variance from each clustering's.

        Two crossed clusterings add up, less what they share (Cameron, Gelbach and Miller, 2011).
        Noise may not take the result below either.
        """
        if len(by_clustering) == 1:
            return by_clustering[0]
        first, second, shared = by_clustering
        return max(first, second, first + second - shared)

    def effective_units(self, target: Target) -> float:
        """How many equal, independent clusters the target's positives amount to, at most."""
        if not target.resolution:
            return 0.0
        clusters = (target.cases if c is None else c[target.cases] for c in self.clusterings)
        totals = (np.bincount(distinct(codes)[1], target.credit) for codes in clusters)
        return min(target.resolution, *(effective_count(each.astype(float)) for each in totals))
