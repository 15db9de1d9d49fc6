"""Ratios of columns that move together, such as an amount and its usual size.

What is unusual about such a pair lies along a diagonal, which trees can only follow in many steps.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bandgate.learn.contract import Sample
from bandgate.learn.inputs import Numbers

Pairs = list[tuple[int, int]]

_PARTNERS, _LEAST_CORRELATION = 2, 0.3
_MOST_PAIRS, _MOST_COLUMNS = 128, 500


def related_pairs(features: NDArray[np.float32], categories: tuple[int, ...]) -> Pairs:
    """Each numeric column with the two that it follows most closely. Labels play no part."""
    numbers = Numbers.fit(features, categories[:_MOST_COLUMNS])
    if len(numbers.columns) < 2:
        return []
    with np.errstate(invalid="ignore"):
        strength = np.nan_to_num(np.abs(np.corrcoef(numbers(features), rowvar=False)))
    np.fill_diagonal(strength, 0)
    found = {
        (min(one, other), max(one, other))
        for one, partners in enumerate(np.argsort(-strength, kind="stable")[:, :_PARTNERS].tolist())
        for other in partners
        if strength[one, other] > _LEAST_CORRELATION
    }
    strongest = sorted(found, key=lambda pair: (-strength[pair], pair))[:_MOST_PAIRS]
    return [(int(numbers.columns[one]), int(numbers.columns[other])) for one, other in strongest]


def with_ratios(features: NDArray[np.float32], pairs: Pairs) -> NDArray[np.float32]:
    """The columns, then each pair's ratio. One that is not finite is a gap."""
    if not pairs:
        return features
    above, below = (features.take(columns, axis=1) for columns in zip(*pairs, strict=True))
    with np.errstate(all="ignore"):
        above /= below
    above[np.isinf(above)] = np.nan
    return np.hstack([features, above])


def widened(sample: Sample, pairs: Pairs) -> Sample:
    """The sample `with_ratios`."""
    return replace(sample, features=with_ratios(sample.features, pairs))
