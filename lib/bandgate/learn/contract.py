"""The seam between the pipeline and whatever learns: built-in and users' learners alike."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from bandgate.core.errors import BandgateError, require_format
from bandgate.metrics.linear_fractional import Utility

CPU, CUDA = DEVICES = ("cpu", "cuda")

Scorer = Callable[[NDArray[np.float32]], NDArray[np.floating]]
"""Encoded rows to one score each; higher is more likely positive."""


@dataclass(frozen=True, slots=True)
class Sample:
    """Encoded rows with their labels and, if the study has them, sampling weights.

    `features` is rows by columns. A number is as in the table, with NaN for a gap. A category is
    a code from 0, commonest first, with NaN for a gap or a value that training never saw.
    """

    features: NDArray[np.float32]
    labels: NDArray[np.bool_]
    weights: NDArray[np.float64] | None = None

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Sample":
        """The rows that a mask marks, or those at some positions."""
        weights = None if self.weights is None else self.weights[rows]
        return Sample(self.features[rows], self.labels[rows], weights)


@dataclass(frozen=True, slots=True)
class TrainingData:
    """All that a learner may see. It holds no test rows.

    `categories` gives each column's number of codes, 0 for a number. `budget` is the share of
    rows that can be alerted. `validation` is for early stopping; the pipeline always gives it.

    With `unlabeled`, a False label means unreviewed, and `prior` is the share of those rows that
    is positive, if the study gives one. `target` holds encoded rows from where the model will run.
    `importance` is then each training row's frozen density ratio, target over source, which the
    weights of `validation` already include and those of `train` do not. `utility` is the gate's
    metric, where that judges a yes or no. `names` are those of the columns, if a study gave them.
    `device` is where the user asked for networks to be trained: `cpu` or `cuda`.
    """

    train: Sample
    validation: Sample | None
    categories: tuple[int, ...]
    budget: float
    unlabeled: bool = False
    prior: float | None = None
    target: NDArray[np.float32] | None = None
    importance: NDArray[np.float64] | None = None
    utility: Utility | None = None
    names: tuple[str, ...] = ()
    device: str = CPU


class Learner(Protocol):
    """Fits a model into a folder, and loads it from there."""

    def fit(self, data: TrainingData, *, seed: int, out: Path) -> None:
        """Write the model into the existing folder `out`. Equal seeds give equal models."""

    def load(self, directory: Path) -> Scorer:
        """The model that `fit` wrote."""


def require_both_classes(train: Sample) -> None:
    """Refuse training rows from which no ranking can be learnt."""
    positives = int(np.count_nonzero(train.labels))
    if positives in (0, len(train.labels)):
        raise BandgateError(
            f"The training rows hold one class only: {positives:,} of {len(train.labels):,} are "
            "positive. Give rows of both classes."
        )


RECORD_FORMAT = 1
_FILE = "training.json"


class FitFailed(BandgateError):
    """A fit diverged or never had a signal, so it left no model worth scoring."""


@dataclass(frozen=True, slots=True)
class TrainingRecord:
    """Curves over a fit's checkpoints, the checkpoint that was kept, and what went wrong.

    Each curve has one entry per entry of `steps`, None where it did not apply. `problems` are
    sentences, each a reason not to trust the model.
    """

    steps: list[int]
    curves: dict[str, list[float | None]]
    best_step: int
    problems: list[str]

    def save(self, directory: Path) -> None:
        """Write the record beside the model."""
        content = {"format": RECORD_FORMAT, **asdict(self)}
        (directory / _FILE).write_text(json.dumps(content, allow_nan=False), encoding="utf-8")

    @classmethod
    def load(cls, directory: Path) -> "TrainingRecord | None":
        """The record in a model's folder, or None if its learner wrote none of this kind."""
        path = directory / _FILE
        try:
            content = json.loads(path.read_bytes())
            found, record = content["format"], TypeAdapter(cls).validate_python(content)
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return None
        require_format(found, RECORD_FORMAT, path)
        return record if record._is_whole() else None

    def _is_whole(self) -> bool:
        values = [value for curve in self.curves.values() for value in curve if value is not None]
        aligned = all(len(curve) == len(self.steps) for curve in self.curves.values())
        return self.best_step in self.steps and aligned and all(map(math.isfinite, values))
