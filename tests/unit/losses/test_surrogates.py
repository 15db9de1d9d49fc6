import math

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch.testing import assert_close

from bandgate.core.errors import BandgateError
from bandgate.learn.losses.functional import pairwise, smooth_ap, trapezoid
from bandgate.learn.schedules import annealed, blend_weight


def normal(count, seed):
    return torch.tensor(np.random.default_rng(seed).normal(size=count), requires_grad=True)


def uniform(count, seed):
    return torch.tensor(np.random.default_rng(seed).uniform(0.1, 3, size=count))


def test_pairwise_matches_a_value_worked_by_hand():
    band = torch.tensor([0.0, -2 * math.log(3)])
    assert pairwise(torch.zeros(1), band, 2.0).item() == pytest.approx((1 / 2 + 1 / 4) / 2)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (9, 14), (700, 500), (2, 140_000)])
def test_pairwise_matches_the_full_matrix_in_value_and_gradient(rows, columns):
    positives, band = normal(rows, 0), normal(columns, 1)
    own, others = uniform(rows, 2), uniform(columns, 3)
    chances = torch.sigmoid((band - positives[:, None]) / 0.3)
    expected = own @ chances @ others / (own.sum() * others.sum())
    found = pairwise(positives, band, 0.3, positive_weights=own, band_weights=others)
    assert_close(found, expected)
    slopes = [torch.autograd.grad(3 * loss, (positives, band)) for loss in (found, expected)]
    assert_close(*slopes, atol=1e-14, rtol=1e-9)


def test_sharp_surrogates_are_scikit_learns_weighted_metrics():
    positives, negatives = normal(40, 0) + 1, normal(300, 1)
    own, others = uniform(40, 2), uniform(300, 3)
    rows = np.arange(340) < 40, torch.cat([positives, negatives]).detach()
    weights = torch.cat([own, others])
    auc = 1 - pairwise(positives, negatives, 1e-9, positive_weights=own, band_weights=others)
    ap = 1 - smooth_ap(positives, negatives, 1e-9, positive_weights=own, negative_weights=others)
    assert auc.item() == pytest.approx(roc_auc_score(*rows, sample_weight=weights))
    assert ap.item() == pytest.approx(average_precision_score(*rows, sample_weight=weights))


def test_smooth_ap_has_the_gradient_of_its_value():
    assert torch.autograd.gradcheck(smooth_ap, (normal(5, 0), normal(8, 1), 0.5))


def test_trapezoid_integrates_soft_recall_and_leaves_the_thresholds_alone():
    positives, thresholds = normal(30, 0), torch.tensor([1.5, 1, 0.2, 0]).double().requires_grad_()
    recall = torch.sigmoid((positives[:, None] - thresholds) / 0.2).mean(dim=0)
    found = trapezoid(positives, thresholds, 0.2)
    assert_close(found, 1 - torch.trapezoid(recall, dx=1 / 3))
    found.backward()
    assert thresholds.grad is None
    assert (positives.grad < 0).all()


@pytest.mark.parametrize("surrogate", [pairwise, smooth_ap])
def test_the_backward_pass_keeps_scores_and_not_pairs(surrogate):
    kept = []

    def keep(tensor):
        kept.append(tensor.numel())
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        surrogate(normal(1000, 0), normal(1000, 1), 0.1).backward()
    assert 0 < sum(kept) < 20_000


@pytest.mark.parametrize(("rows", "columns"), [(0, 3), (3, 0)])
def test_an_empty_side_is_refused_rather_than_scored_as_zero(rows, columns):
    with pytest.raises(BandgateError, match="at least one on each side"):
        pairwise(torch.zeros(rows), torch.zeros(columns), 0.1)


def test_autocast_does_not_lower_the_precision():
    positives, band = normal(50, 0).float(), normal(60, 1).float()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        inside = pairwise(positives, band, 0.1)
        slopes = torch.autograd.grad(inside, band)
    outside = pairwise(positives, band, 0.1)
    assert_close((inside, slopes), (outside, torch.autograd.grad(outside, band)), atol=0, rtol=0)


def test_the_blend_rises_evenly_after_the_warm_up():
    assert [blend_weight(step, warmup=2, blend=2) for step in range(6)] == [0, 0, 0, 0.5, 1, 1]
    assert [blend_weight(step, warmup=2, blend=0) for step in range(4)] == [0, 0, 1, 1]


def test_annealing_is_geometric_and_stops_at_both_ends():
    assert [annealed(at, start=4, end=1) for at in (-1, 0, 0.5, 1, 2)] == [4, 4, 2, 1, 1]
