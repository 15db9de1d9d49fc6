"""Comparing held-out rows with training rows: distribution drift, and repeated rows."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.core.checks import Check, Status
from bandgate.core.errors import listing
from bandgate.core.rows import Rows
from bandgate.data.copies import MOST_DUPLICATES
from bandgate.data.dataset import Fold, Split
from bandgate.data.hashing import Hashes, mix
from bandgate.metrics import Floats, effective_count
from bandgate.validation.leakage import sample_positions

_DRIFT_SAMPLE, _REPEATS_SAMPLE = 10_000, 50_000
_LARGE_DISTANCE = 0.25
_RATE_FACTOR = 2
_FALSE_ALARM_RATE = 1e-3
_STANDARD_ERRORS = 3.3
_ROWS_AT_ONCE = 20_000
_LEAST_REPEATED = 0.01


def check_drift(fold: Fold) -> Check:
    """Compare the test's features, and validation's share of positives, with training's."""
    train, validation, test = (fold.splits[name] for name in ("train", "validation", "test"))
    found = _drifted(train, test, fold.encoding.names)
    # History grows with the table, so its features always drift.
    distances = {name: far for name, far in found.items() if name in fold.encoding.inputs}
    findings = []
    if farthest_first := sorted(distances, key=lambda name: -distances[name]):
        findings.append(
            f"The test rows differ from training in {listing(farthest_first)}: "
            f"{_LARGE_DISTANCE:.0%} or more of them would have to move to match."
        )
    (before, error), (after, other) = _rate(train.rows), _rate(validation.rows)
    change = abs(math.log(after / before))
    if change > max(math.log(_RATE_FACTOR), _STANDARD_ERRORS * math.hypot(error, other)):
        findings.append(f"Positives are {before:.2%} of training and {after:.2%} of validation.")
    if not findings:
        return Check("drift", Status.PASS, "The held-out rows resemble the training rows.")
    advice = "Some drift is normal. Rule out a change in how the data was exported."
    observed = max(distances.values(), default=None)
    return Check("drift", Status.WARN, " ".join([*findings, advice]), observed)


def ks_distance(values: Floats, signed_shares: Floats) -> float:
    """The two-sample Kolmogorov-Smirnov statistic. One sample's shares are negated.

    Missing values count as the largest. Text is ranked by its codes, the commonest first.
    """
    _, ranks = np.unique(values, return_inverse=True)
    return float(np.abs(np.bincount(ranks, signed_shares).cumsum()).max())


def _drifted(train: Split, test: Split, names: tuple[str, ...]) -> dict[str, float]:
    """The distances that are large, and significant after a Bonferroni correction."""
    (old, old_shares), (new, new_shares) = _sample(train), _sample(test)
    variance = 1 / effective_count(old_shares) + 1 / effective_count(new_shares)
    least = max(
        _LARGE_DISTANCE, math.sqrt(variance * math.log(2 * len(names) / _FALSE_ALARM_RATE) / 2)
    )
    shares = np.concatenate([old_shares, -new_shares])
    found = (ks_distance(np.concatenate(pair), shares) for pair in zip(old.T, new.T, strict=True))
    return {name: far for name, far in zip(names, found, strict=True) if far >= least}


def _sample(split: Split) -> tuple[NDArray[np.float32], Floats]:
    drawn = sample_positions(len(split.rows), _DRIFT_SAMPLE)
    weights = split.rows.weigh()[drawn]
    return split.features[drawn], weights / weights.sum()


def _rate(rows: Rows) -> tuple[float, float]:
    """The share of positives, and the standard error of its logarithm."""
    return float(np.average(rows.labels, weights=rows.weights)), 1 / math.sqrt(rows.positives)


def check_repeats(fold: Fold) -> Check:
    """Warn of test rows whose encoded features occur in training, very common rows aside."""
    test = fold.splits["test"].features
    tested = pd.Series(_hashes(test[sample_positions(len(test), _REPEATS_SAMPLE)]))
    trained = pd.Series(_hashes(fold.splits["train"].features))
    copies = tested.map(trained[trained.isin(tested)].value_counts())
    share = float((copies <= MOST_DUPLICATES).mean())
    message = f"{share:.1%} of the test rows repeat the features of a training row."
    if share < _LEAST_REPEATED:
        return Check("repeated-rows", Status.PASS, message, share, _LEAST_REPEATED)
    message += (
        " With coarse features that is normal. If they are copies, a model is rewarded for "
        "memorising: remove them."
    )
    return Check("repeated-rows", Status.WARN, message, share, _LEAST_REPEATED)


def _hashes(features: NDArray[np.float32]) -> Hashes:
    """Quicker than `row_hashes`, and never stored."""
    factors = mix(np.arange(1, features.shape[1] + 1, dtype=np.uint64))
    blocks = (features[at : at + _ROWS_AT_ONCE] for at in range(0, len(features), _ROWS_AT_ONCE))
    return np.concatenate([block.view(np.uint32) @ factors for block in blocks])
