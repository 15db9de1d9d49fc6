"""Regularised LightGBM, stopped early and ranked by its raw margin."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import lightgbm
import numpy as np
from pydantic import Field

from bandgate.learn.checkpoints import Checkpoints
from bandgate.learn.contract import Sample, Scorer, TrainingData, require_both_classes
from bandgate.learn.record import TrainingRecord
from bandgate.learn.search import searching
from bandgate.learn.thinning import pooled

_FILE = "trees.txt"
_ROUNDS_PER_CHECKPOINT = 10
_PATIENCE = 5
_ROWS_TO_SAMPLE, _MOST_NEGATIVES = 5000, 300_000
_CHUNK = 65_536


@searching(leaves=[15, 4, 63], l2=[5.0, 30.0], one_hot=[False, True])
@dataclass(frozen=True, slots=True, kw_only=True)
class TreeLearner:
    """Boosted trees on the plain log loss. docs/training.md explains each setting.

    The classes are left unbalanced, since weighting a few positives up saturates the leaves.
    """

    leaves: Annotated[int, Field(ge=2, le=4096)] = 15
    l2: Annotated[float, Field(ge=0)] = 5.0
    one_hot: bool = False
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.1
    rounds: Annotated[int, Field(ge=1, le=100_000)] = 300

    def fit(self, data: TrainingData, *, seed: int, out: Path) -> None:
        """Write the trees and their training record into `out`."""
        require_both_classes(data.train)
        rng = np.random.default_rng(seed)
        pool = pooled(data.train, rng, _MOST_NEGATIVES)
        parameters = self._parameters(len(pool.labels), int(rng.integers(2**31 - 1)))
        booster = lightgbm.Booster(parameters, _dataset(pool, data.categories, parameters))
        checkpoints = Checkpoints(data, rng)
        self._grow(booster, checkpoints)
        kept = checkpoints.best()
        text = booster.model_to_string(num_iteration=checkpoints.steps[kept])
        (out / _FILE).write_text(text, encoding="utf-8")
        TrainingRecord(
            steps=checkpoints.steps,
            curves={checkpoints.curve_name: checkpoints.coverages},
            best_step=checkpoints.steps[kept],
            problems=checkpoints.problems(kept),
        ).save(out)

    def load(self, directory: Path) -> Scorer:
        """The trees that `fit` wrote."""
        booster = lightgbm.Booster(model_str=(directory / _FILE).read_text(encoding="utf-8"))
        return lambda features: _margins(booster, features)

    def _grow(self, booster: lightgbm.Booster, checkpoints: Checkpoints) -> None:
        margins = np.zeros(len(checkpoints.sample.labels))
        for done in range(0, self.rounds, _ROUNDS_PER_CHECKPOINT):
            grown, until = (
                booster.current_iteration(),
                min(done + _ROUNDS_PER_CHECKPOINT, self.rounds),
            )
            for _ in range(done, until):
                booster.update()
            margins += _margins(booster, checkpoints.sample.features, start=grown)
            checkpoints.observe(booster.current_iteration(), margins)
            if len(checkpoints.steps) - checkpoints.best() > _PATIENCE:
                return

    def _parameters(self, rows: int, seed: int) -> dict[str, Any]:
        # One-side sampling keeps the positives and the hard negatives, and few of the easy rows.
        by_gradient = {"data_sample_strategy": "goss", "top_rate": 0.1, "other_rate": 0.15}
        at_random = {"bagging_fraction": 0.8, "bagging_freq": 1}
        return {
            **(by_gradient if rows >= _ROWS_TO_SAMPLE else at_random),
            **({"max_cat_to_onehot": 2**16} if self.one_hot else {}),
            "objective": "binary",
            "num_leaves": self.leaves,
            "lambda_l2": self.l2,
            "learning_rate": self.learning_rate,
            "feature_fraction": 0.7,
            "seed": seed,
            "deterministic": True,
            "force_row_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        }


def _dataset(
    pool: Sample, categories: tuple[int, ...], parameters: dict[str, Any]
) -> lightgbm.Dataset:
    """Columns go by position, because LightGBM refuses many characters in a name."""
    return lightgbm.Dataset(
        pool.features,
        pool.labels,
        weight=None if pool.weights is None else pool.weights / pool.weights.mean(),
        categorical_feature=[at for at, codes in enumerate(categories) if codes],
        params=parameters,
    )


def _margins(booster: lightgbm.Booster, features: np.ndarray, start: int = 0) -> np.ndarray:
    margins = np.empty(len(features))
    for at in range(0, len(features), _CHUNK):
        margins[at : at + _CHUNK] = booster.predict(
            features[at : at + _CHUNK], start_iteration=start, raw_score=True, num_threads=1
        )
    return margins
