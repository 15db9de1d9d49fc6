"""BandClassifier against the Bayes ceiling and against imbalanced-losses, on one thread.

    python -m benchmarks.training.ceiling [--seeds 3] [--test-rows 300000]

The peer's pairwise loss is trained by its published recipe. Both see the same rows, in the same
process. The defaults were chosen on other draws of the data than these.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

import numpy as np
import torch
from imbalanced_losses import PAUCAtBudgetLoss  # type: ignore[import-untyped]
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from bandgate import BandClassifier, coverage
from bandgate.learn.contract import Scorer
from tests.simulations import published_recipe
from tests.simulations.contested_top import (
    BUDGET,
    CUES,
    FEATURES,
    TEST_ROWS,
    TRAIN_ROWS,
    Cue,
    Draw,
    draw,
)

Trainer = Callable[[NDArray[np.float32], NDArray[np.bool_], int], Scorer]
Mixing = Callable[[np.random.Generator], NDArray[np.floating]]

_TEST_SEEDS_FROM = 500


def _ours(**changes: Any) -> Trainer:
    return lambda features, labels, seed: (
        BandClassifier(BUDGET, random_state=seed, **changes).fit(features, labels).decision_function
    )


def _peer(features: NDArray[np.float32], labels: NDArray[np.bool_], seed: int) -> Scorer:
    loss = published_recipe.band_loss(PAUCAtBudgetLoss)
    return published_recipe.fit(features, labels, loss, seed=seed)


PEER = "imbalanced-losses"
TRAINERS: dict[str, Trainer] = {
    PEER: _peer,
    "BandClassifier": _ours(),
    "the same, cross-entropy": _ours(loss="cross-entropy"),
}
MIXINGS: dict[str, Mixing] = {
    "as drawn": lambda rng: np.eye(FEATURES),
    "shuffled": lambda rng: rng.permutation(np.eye(FEATURES)),
    "rotated": lambda rng: np.linalg.qr(rng.standard_normal((FEATURES, FEATURES))).Q,
}


@dataclass(frozen=True, slots=True)
class Result:
    """One fit: its test coverage, the best possible on those rows, and its CPU time."""

    trainer: str
    cue: Cue
    coverage: float
    ceiling: float
    seconds: float


def measure(mixing: Mixing, cue: Cue, seed: int, test_rows: int) -> Iterator[Result]:
    """Each trainer on one draw, with the features multiplied by one random matrix."""
    matrix = mixing(np.random.default_rng(seed)).astype(np.float32)
    train, test = draw(cue, TRAIN_ROWS, seed), draw(cue, test_rows, _TEST_SEEDS_FROM + seed)
    features, held_out = train.features @ matrix, test.features @ matrix
    for name, trainer in TRAINERS.items():
        started = time.process_time()
        scorer = trainer(features, train.labels, seed)
        seconds = time.process_time() - started
        yield Result(
            name, cue, _covered(test, scorer(held_out)), _covered(test, test.bayes), seconds
        )


def _covered(test: Draw, scores: NDArray[np.floating]) -> float:
    return coverage(test.labels, scores, BUDGET)


def _rows(mixing: str, results: list[Result]) -> Iterator[str]:
    peer_seconds = fmean(each.seconds for each in results if each.trainer == PEER)
    for name in TRAINERS:
        own = [each for each in results if each.trainer == name]
        by_cue = [f"{fmean(each.coverage for each in own if each.cue == cue):.3f}" for cue in CUES]
        shares = [each.coverage / each.ceiling for each in own]
        share = f"{fmean(shares):.1%} ± {100 * stdev(shares) / len(shares) ** 0.5:.1f}"
        seconds = fmean(each.seconds for each in own)
        timing = f"{seconds:.2f} | {seconds / peer_seconds:.3f}"
        yield f"| {mixing} | {name} | {' | '.join(by_cue)} | {share} | {timing} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--features", nargs="+", choices=MIXINGS, default=list(MIXINGS))
    parser.add_argument("--test-rows", type=int, default=TEST_ROWS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)
    small = draw("linear", 10_000, seed=0)
    for trainer in TRAINERS.values():  # so that no timing includes a lazy import
        trainer(small.features, small.labels, 0)
    print(f"| Features | Trainer | {' | '.join(CUES)} | Of the ceiling | CPU s | Of the peer's |")
    print("|---" * (len(CUES) + 5) + "|")
    for name in options.features:
        cells = [(cue, seed, options.test_rows) for cue in CUES for seed in range(options.seeds)]
        results = [result for cell in cells for result in measure(MIXINGS[name], *cell)]
        print("\n".join(_rows(name, results)), flush=True)


if __name__ == "__main__":
    main()
