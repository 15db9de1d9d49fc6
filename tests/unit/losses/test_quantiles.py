import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bandgate.core.errors import BandgateError
from bandgate.learn.losses.functional import tail_quantile, tail_quantiles
from bandgate.learn.quantiles import score_scale

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
tied_scores = st.lists(st.integers(-8, 8), min_size=1, max_size=120)
percents = st.integers(0, 100)


def by_sorting(scores, percent):
    return sorted(scores, reverse=True)[math.floor(Fraction(percent, 100) * (len(scores) - 1))]


@quick
@given(tied_scores, st.lists(percents, min_size=1, max_size=6))
def test_quantiles_match_sorting_at_rates_in_any_order(scores, wanted):
    found = tail_quantiles(torch.tensor(scores).float(), [percent / 100 for percent in wanted])
    assert found.tolist() == [by_sorting(scores, percent) for percent in wanted]


@pytest.mark.parametrize("rate", [0, 0.005, 0.25, 1])
def test_the_quantile_is_numpys_higher_one(rate):
    scores = np.random.default_rng(0).normal(size=3000)
    expected = np.quantile(scores, 1 - rate, method="higher")
    assert tail_quantile(torch.tensor(scores), rate).item() == expected


def test_a_rank_that_is_whole_on_paper_is_not_rounded_down():
    scores = torch.arange(101.0)
    assert tail_quantile(scores, 0.29) == tail_quantile(scores, 0.29, torch.ones(101)) == 71


@quick
@given(st.lists(st.tuples(st.integers(-8, 8), st.integers(0, 5))), percents, st.floats(1e-6, 1e6))
def test_weights_act_as_repeated_rows_at_any_scale(rows, percent, unit):
    scores, counts = torch.tensor([(0, 1), *rows]).T
    found = tail_quantile(scores.float(), percent / 100, counts.double() * unit)
    assert found == by_sorting(scores.repeat_interleave(counts).tolist(), percent)


def test_weights_undo_the_undersampling_of_low_scores():
    scores = torch.linspace(0, 1, 100_001)
    kept = (scores > 0.9) | (torch.arange(len(scores)) % 20 == 0)
    weights = torch.where(scores > 0.9, 1.0, 20.0)
    assert tail_quantile(scores[kept], 0.05, weights[kept]).item() == pytest.approx(0.95, abs=1e-4)
    assert tail_quantile(scores[kept], 0.05) > 0.99


def test_selection_is_exact_beyond_two_to_the_24_scores():
    scores = torch.arange(-(2**23), 2**23 + 1).float().roll(12_345)
    assert tail_quantile(scores, 0.005) == 2**23 - 2**24 // 200


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_gives_a_detached_float32(dtype):
    found = tail_quantile(torch.arange(101, dtype=dtype, requires_grad=True), 0.1)
    assert (found.item(), found.dtype, found.requires_grad) == (90, torch.float32, False)


def test_the_scale_is_the_interquartile_range_and_leaves_the_scores_in_order():
    scores = torch.arange(101.0).flip(0)
    assert score_scale(scores.numpy()) == 50
    assert scores.equal(torch.arange(101.0).flip(0))


def test_a_quantile_of_no_weight_is_refused():
    with pytest.raises(BandgateError, match="at least one score"):
        tail_quantile(torch.ones(3), 0.1, torch.zeros(3))
