"""A bounded sample of a table that may not fit in memory."""

import numpy as np

from bandgate.learn.contract import Sample


def thinned(sample: Sample, positives: int, negatives: int, rng: np.random.Generator) -> Sample:
    """At most so many random rows of each class, in their order, weighted to stand for all.

    A sample within both limits is returned as it is.
    """
    classes = [np.flatnonzero(~sample.labels), np.flatnonzero(sample.labels)]
    stands_for = np.maximum(1, [len(classes[0]) / negatives, len(classes[1]) / positives])
    if stands_for.max() == 1:
        return sample
    kept = [
        rng.choice(rows, min(limit, len(rows)), replace=False, shuffle=False)
        for rows, limit in zip(classes, (negatives, positives), strict=True)
    ]
    rows = np.sort(np.concatenate(kept))
    labels = sample.labels[rows]
    weights = stands_for[labels.astype(np.intp)]
    if sample.weights is not None:
        weights *= sample.weights[rows]
    return Sample(sample.features[rows], labels, weights)
