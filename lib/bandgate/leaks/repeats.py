"""Test rows that a model cannot tell from a row that it was trained on."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.checks import Check, Status
from bandgate.data.dataset import Dataset
from bandgate.data.hashing import Hashes, mix
from bandgate.data.twins import MOST_COPIES
from bandgate.leaks.labelled import draw

_SAMPLED = 50_000
_ROWS_AT_ONCE = 20_000
_LEAST_REPEATED = 0.01


def check_repeats(dataset: Dataset) -> Check:
    """Compare rows as learners see them. A very common kind of row is no copy."""
    test = dataset.splits["test"].features
    tested = pd.Series(_hashes(test[draw(len(test), _SAMPLED)]))
    trained = pd.Series(_hashes(dataset.splits["train"].features))
    copies = tested.map(trained[trained.isin(tested)].value_counts())
    share = float((copies <= MOST_COPIES).mean())
    message = f"{share:.1%} of the test rows repeat the features of a training row."
    if share < _LEAST_REPEATED:
        return Check("repeated-rows", Status.PASS, message, share, _LEAST_REPEATED)
    message += (
        " With coarse features that is normal. If they are copies, a model is rewarded for its "
        "memory: remove them."
    )
    return Check("repeated-rows", Status.WARN, message, share, _LEAST_REPEATED)


def _hashes(features: NDArray[np.float32]) -> Hashes:
    """Quicker than `row_hashes`, and never stored."""
    factors = mix(np.arange(1, features.shape[1] + 1, dtype=np.uint64))
    blocks = (features[at : at + _ROWS_AT_ONCE] for at in range(0, len(features), _ROWS_AT_ONCE))
    return np.concatenate([block.view(np.uint32) @ factors for block in blocks])
