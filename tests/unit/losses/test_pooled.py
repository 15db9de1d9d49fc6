"""What holds for all three ranking losses: the queue, the inputs and the warnings."""

import copy
import io
import math
import warnings
from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from bandgate.core.checks import Status
from bandgate.core.errors import BandgateError
from bandgate.learn.losses import LossWarning, PAUCAtBudgetLoss, RecallAtQuantileLoss, SmoothAPLoss

LOSSES = {
    "pairwise": partial(PAUCAtBudgetLoss, beta=0.1, surrogate="pairwise"),
    "trapezoid": partial(PAUCAtBudgetLoss, beta=0.1),
    "recall": partial(RecallAtQuantileLoss, quantile=0.1, temperature=0.2),
    "smooth-ap": partial(SmoothAPLoss, temperature=0.2),
}


@pytest.fixture(autouse=True)
def unexpected_warnings_fail(request):
    with warnings.catch_warnings():
        if not request.node.get_closest_marker("filterwarnings"):
            warnings.simplefilter("error")
        yield


@pytest.fixture(params=LOSSES)
def make(request):
    return LOSSES[request.param]


def rows(seed, count=300):
    scores = np.random.default_rng(seed).normal(size=(count, 1)).astype(np.float32)
    return torch.tensor(scores, requires_grad=True), (torch.arange(count) % 20 == 0).long()


def check(loss_fn, name):
    return next(found for found in loss_fn.checks() if found.name == name)


def test_smooth_ap_follows_its_definition():
    scores, targets = rows(0)
    ranks = torch.sigmoid((scores.T - scores) / 0.2) * (1 - torch.eye(300))
    precision = (1 + ranks[:, targets == 1].sum(dim=1)) / (1 + ranks.sum(dim=1))
    assert_close(LOSSES["smooth-ap"]()(scores, targets), 1 - precision[targets == 1].mean())


def test_recall_takes_its_threshold_from_the_iid_rows_of_both_classes():
    scores, targets = rows(0)
    threshold = scores[:200].detach().quantile(0.9, interpolation="higher")
    expected = 1 - torch.sigmoid((scores[targets == 1] - threshold) / 0.2).mean()
    found = LOSSES["recall"]()(scores, targets, torch.arange(300) < 200)
    assert_close(found, expected)
    assert_close(torch.autograd.grad(found, scores), torch.autograd.grad(expected, scores))


def test_the_queue_holds_the_latest_rows_without_their_gradient(make):
    loss_fn, (old, targets), (new, _) = make(queue_size=140), rows(0), rows(1)
    loss_fn(old, targets)
    found = loss_fn(new, targets)
    whole = torch.cat([old[-140:], new]), torch.cat([targets[-140:], targets])
    assert_close(found, make(queue_size=0)(*whole))
    found.backward()
    assert old.grad is None


def test_evaluation_changes_no_state(make):
    loss_fn = make()
    loss_fn(*rows(0))
    before = copy.deepcopy(loss_fn.state_dict())
    loss_fn.eval()(*rows(1))
    assert_close(loss_fn.state_dict(), before, atol=0, rtol=0)


def test_training_can_follow_a_first_call_in_inference_mode():
    loss_fn, (scores, targets) = SmoothAPLoss(), rows(0)
    with torch.inference_mode():
        loss_fn(scores.double(), targets)
    assert loss_fn(scores.double(), targets).requires_grad


def test_a_saved_loss_resumes_exactly_and_a_reset_one_starts_afresh(make):
    first, second, file = make(), make(), io.BytesIO()
    first(*rows(0))
    torch.save(first.state_dict(), file)
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert first(*rows(1)) == second(*rows(1)) != make()(*rows(1))
    assert first.checks() == second.checks()
    second.reset_queue()
    assert second(*rows(1)) == make()(*rows(1))


def test_two_steps_can_share_one_backward_pass(make):
    together, apart, batches = make(), make(), [rows(0), rows(1)]
    slopes = [torch.autograd.grad(apart(*batch), batch[0])[0] for batch in batches]
    sum(together(*batch) for batch in batches).backward()
    assert_close([scores.grad for scores, _ in batches], slopes)


def test_order_shape_and_type_of_the_rows_do_not_matter(make):
    scores, targets = rows(0)
    expected = make()(scores, targets)
    assert_close(make()(scores.flip(0), targets.flip(0)), expected)
    for labels in (targets.bool(), targets.float()[:, None], targets.to(torch.uint8)):
        assert make()(scores[:, 0], labels) == expected


def test_ignored_and_weightless_rows_do_not_count_even_if_nan(make):
    scores, targets = rows(0)
    padded = torch.cat([scores, torch.full((2, 1), math.nan)])
    labels, weights = torch.cat([targets, torch.tensor([-100, 1])]), torch.arange(302) < 301
    assert make()(padded, labels, sample_weight=weights) == make()(scores, targets)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_logits_are_ranked_in_float32(make, dtype):
    halved, full = make().to(dtype), make()
    for seed in range(2):
        scores, targets = rows(seed, 4096)
        logits, weights = scores.to(dtype), 1e5 + torch.arange(4096.0)
        loss = halved(logits, targets, sample_weight=weights)
        assert loss == full(logits.float(), targets, sample_weight=weights)
    (slopes,) = torch.autograd.grad(loss, logits)
    assert slopes.dtype is dtype and slopes.isfinite().all() and slopes.any()


@pytest.mark.filterwarnings("ignore::bandgate.learn.losses.LossWarning")
@pytest.mark.parametrize("size", [0, 1e4, 3e38])
def test_saturated_scores_give_a_finite_loss_and_gradient(make, size):
    scores, targets = rows(0)
    logits = (scores.detach().sign() * size).requires_grad_()
    loss_fn = make()
    loss_fn.temperature = 2
    loss = loss_fn(logits, targets)
    loss.backward()
    assert 0 < loss < 1 and logits.grad.isfinite().all()


def test_tied_scores_are_reported_and_still_give_a_gradient():
    logits, (_, targets) = torch.zeros(300, requires_grad=True), rows(0)
    with pytest.warns(LossWarning, match="tau_scale"):
        loss, diagnostics = LOSSES["pairwise"]()(logits, targets, return_diagnostics=True)
    loss.backward()
    assert diagnostics.zero_scale and loss.item() == pytest.approx(0.5)
    assert logits.grad.sign().equal(1.0 - 2 * targets)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_one_non_finite_logit_is_refused_before_it_reaches_the_queue(make, value):
    loss_fn, (scores, targets) = make(), rows(0)
    with pytest.raises(BandgateError, match=r"logits.* 1 of 300"):
        loss_fn(scores.index_fill(0, torch.tensor(7), value), targets)
    assert loss_fn(scores, targets) == make()(scores, targets)


@pytest.mark.parametrize(("negative", "positive"), [(-1, 1), (1, 2), (0.1, 0.9), (math.nan, 1)])
def test_labels_other_than_0_and_1_are_refused(make, negative, positive):
    scores, targets = rows(0)
    with pytest.raises(BandgateError, match="targets"):
        make()(scores, torch.where(targets == 1, positive, negative))


def test_a_batch_of_only_ones_is_not_passed_in_silence(make):
    with pytest.warns(LossWarning) as said:
        make()(rows(0)[0], torch.ones(300))
    assert "label binary negatives 0" in str(said[0].message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": torch.zeros(300, 2)}, r"needs \[rows, 1\]"),
        ({"logits": torch.tensor(0.0)}, r"needs \[rows, 1\]"),
        ({"targets": torch.zeros(299)}, "targets.*299"),
        ({"targets": np.zeros(300)}, "targets.*ndarray"),
        ({"iid_mask": torch.arange(300)}, "iid_mask"),
        ({"sample_weight": torch.arange(-1.0, 299)}, "sample_weight.* 1 of 300"),
        ({"sample_weight": torch.full((300,), math.nan)}, "sample_weight.*300 of 300"),
    ],
)
def test_malformed_batches_are_refused(change, message):
    scores, targets = rows(0)
    with pytest.raises(BandgateError, match=message):
        PAUCAtBudgetLoss()(**{"logits": scores, "targets": targets} | change)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"alpha": 0.01}, "alpha=0.01"),
        ({"beta": 50}, "beta=50"),
        ({"beta": "0.5%"}, "beta='0.5%'"),
        ({"surrogate": "pairwize"}, "'pairwize'.*'pairwise'"),
        ({"tau_scale": "std"}, "'iqr', 'band'"),
        ({"pos_numerator": "all"}, "'pool', 'live'"),
        ({"reduction": None}, "reduction=None"),
        ({"n_knots": 1}, "n_knots=1"),
        ({"queue_size": -1}, "queue_size=-1"),
        ({"num_classes": 0}, "num_classes=0"),
        ({"temperature": 0}, "temperature=0"),
        ({"ignore_index": None}, "ignore_index=None"),
    ],
)
def test_unusable_settings_are_refused(setting, message):
    with pytest.raises(BandgateError, match=message):
        PAUCAtBudgetLoss(**setting)


@pytest.mark.parametrize("count", [0, 300])
@pytest.mark.filterwarnings("ignore:The pool is too small")
def test_steps_without_positives_are_counted_and_fail_a_fit_made_of_them(make, count):
    loss_fn, (scores, targets) = make(), rows(0, count)
    assert check(loss_fn, "signal").status is Status.UNKNOWN
    loss = loss_fn(scores, 0 * targets)
    loss.backward()
    assert loss == 0 and not scores.grad.any()
    assert check(loss_fn, "signal").status is Status.FAIL
    loss_fn(*rows(1))
    assert check(loss_fn, "signal").status is Status.PASS
    assert loss_fn.steps_without_signal == 1


def test_queued_positives_are_a_signal_only_where_negatives_carry_gradient(make):
    loss_fn, (scores, targets) = make(), rows(1)
    loss_fn(*rows(0))
    loss_fn(scores, 0 * targets).backward()
    assert loss_fn.steps_without_signal == (not scores.grad.any())


def test_a_long_run_without_signal_is_reported():
    loss_fn, (scores, targets) = SmoothAPLoss(), rows(0, 8)
    for _ in range(99):
        loss_fn(scores, 0 * targets)
    with pytest.warns(LossWarning, match="100 steps"):
        loss_fn(scores, 0 * targets)


@pytest.mark.parametrize("loss_class", [PAUCAtBudgetLoss, RecallAtQuantileLoss])
def test_a_pool_that_is_too_small_says_once_how_large_it_must_be(loss_class):
    loss_fn = loss_class(queue_size=0)
    with pytest.warns(LossWarning, match=r"1,000.*5,000"):
        loss_fn(*rows(0, 64))
    loss_fn(*rows(1, 64))
    assert check(loss_fn, "pool-size").status is Status.FAIL


@pytest.mark.filterwarnings("ignore:The pool is too small")
@pytest.mark.parametrize(
    ("negatives", "status"), [(999, "fail"), (1000, "warn"), (4999, "warn"), (5000, "pass")]
)
def test_the_pool_passes_from_25_band_rows_and_fails_below_5(negatives, status):
    loss_fn = PAUCAtBudgetLoss(queue_size=0)
    loss_fn(torch.arange(negatives + 1.0), torch.arange(negatives + 1) == 0)
    assert check(loss_fn, "pool-size").status == status


def test_a_queue_that_is_still_filling_is_judged_at_its_full_size():
    loss_fn = PAUCAtBudgetLoss(queue_size=8000)
    loss_fn(*rows(0, 100))
    assert check(loss_fn, "pool-size").observed == 0.95 * 8100


def test_one_heavy_row_in_the_band_makes_a_large_pool_too_small():
    (scores, targets), weights = rows(0, 10_000), torch.ones(10_000)
    weights[(scores[:, 0] - 99 * targets).argmax()] = 40
    with pytest.warns(LossWarning, match="too small"):
        PAUCAtBudgetLoss(queue_size=0)(scores, targets, sample_weight=weights)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_a_compiled_training_step_gives_the_same_loss(make):
    plain, inner = make(), make()
    compiled = torch.compile(lambda scores, targets: inner(2 * scores, targets), backend="eager")
    for scores, targets in (rows(0), rows(1)):
        assert compiled(scores, targets) == plain(2 * scores, targets)
