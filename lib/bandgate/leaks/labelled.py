"""The rows whose labels may be read before the verdict, and how a yes or no divides them."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from bandgate.data.dataset import Dataset
from bandgate.data.splitting import Positions

Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Tally:
    """The weighted shares of the positives (`hit`) and of the others (`stray`) that a mask marks.

    `prevalence` is weighted too. `chance` is that of marking so many positives blindly.
    """

    hit: float
    stray: float
    prevalence: float
    positives: int
    chance: float

    def certainty(self, hidden: float) -> float:
        """The share of the marked rows that is positive, if `hidden` of the others are.

        Hidden positives are taken to be marked like known ones, give or take two standard errors.
        """
        known, others = self.hit * self.prevalence, 1 - self.prevalence
        explained = min(self.stray, hidden * self.hit * (1 + 2 / math.sqrt(self.positives)))
        return (known + explained * others) / (known + self.stray * others)


@dataclass(frozen=True, slots=True)
class Labelled:
    """Training and validation rows, by their positions in the table."""

    positions: Positions
    labels: Mask
    weights: NDArray[np.float64]
    validation: Mask

    @classmethod
    def of(cls, dataset: Dataset) -> "Labelled":
        names = ("train", "validation")
        rows = [dataset.splits[name].rows for name in names]
        return cls(
            np.concatenate([dataset.positions[name] for name in names]),
            np.concatenate([part.labels for part in rows]),
            np.concatenate([np.ones(len(p)) if p.weights is None else p.weights for p in rows]),
            np.repeat([False, True], [len(part) for part in rows]),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, kept: Mask | Positions) -> "Labelled":
        """Some of the rows."""
        return Labelled(
            self.positions[kept], self.labels[kept], self.weights[kept], self.validation[kept]
        )

    def thinned(self, most: int) -> "Labelled":
        """At most `most` rows of each class, weighted to stand for them all."""
        classes = [np.flatnonzero(self.labels), np.flatnonzero(~self.labels)]
        drawn = [rows[draw(len(rows), most)] for rows in classes]
        sample = self.where(np.sort(np.concatenate(drawn)))
        scales = (len(rows) / len(kept) for rows, kept in zip(classes, drawn, strict=True))
        return replace(sample, weights=sample.weights * np.where(sample.labels, *scales))

    def tally(self, marked: Mask) -> Tally | None:
        """How the mask divides the classes; None if it marks no positive, or one is absent."""
        found, positives = np.count_nonzero(marked & self.labels), np.count_nonzero(self.labels)
        if not found or positives == len(self):
            return None
        cells = 2 * marked.view(np.uint8) + self.labels
        left, missed, stray, hit = np.bincount(cells, self.weights, 4).tolist()
        return Tally(
            hit=hit / (hit + missed),
            stray=stray / (stray + left),
            prevalence=(hit + missed) / (hit + missed + stray + left),
            positives=int(found),
            chance=float(bdtrc(found - 1, positives, np.count_nonzero(marked) / len(self))),
        )


def draw(count: int, most: int) -> Positions:
    """The positions, in order, of all `count` rows or of the same `most` random ones each time."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False, shuffle=False))
