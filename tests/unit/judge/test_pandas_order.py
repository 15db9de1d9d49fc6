import numpy as np
import pandas as pd
import pytest

from bandgate import BandgateError, compare


def test_series_in_different_orders_are_refused_but_unrelated_indexes_are_not():
    rng = np.random.default_rng(0)
    labels = pd.Series(rng.random(5000) < 0.05)
    scores = labels + rng.normal(size=5000)

    with pytest.raises(BandgateError, match="another order"):
        compare(labels, scores.sort_values(), scores, budget="2%")
    assert compare(labels.set_axis(labels.index * 3), scores, scores, budget="2%").lift.value == 0
