"""What limits coverage at the top of a ranking, and so which loss might improve it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from bandgate.learn.checkpoints import as_budget, chance_margin, false_positive_rates
from bandgate.learn.neural.objectives import Outranked, Surrogate, cross_entropy
from bandgate.learn.neural.supervised import SupervisedLearner
from bandgate.learn.quantiles import score_scale
from bandgate.metrics import Floats, binary_labels, coverage, finite_numbers, row_weights

Regime = Literal["hard negatives", "hard positives", "separable", "unknown"]

_SUITED: dict[Regime, Surrogate] = {"hard negatives": "pairwise", "hard positives": "trapezoid"}
_FEWEST_POSITIVES = 10
_SEPARABLE_FROM = 0.9
_REACH_IN_BUDGETS, _SHORTEST_REACH = 5, 0.02
_BAND_ROWS_COMPARED, _POSITIVES_AT_ONCE = 1024, 128


@dataclass(frozen=True, slots=True)
class Tier:
    """A stretch of the ranking, down to the false-positive rate `until`.

    `negatives` and `positives` are the shares of each class that lie in it. The other fields are
    its shares of the gradient on each class, under class-weighted cross-entropy and under the
    pairwise band loss.
    """

    name: str
    until: float
    negatives: float
    positives: float
    ce_negatives: float
    ce_positives: float
    band_negatives: float
    band_positives: float


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """A rule of thumb about one model's scores. It informs the reader and gates nothing.

    `cap` is the most that the budget can cover. `within_reach` is the share of the shortfall from
    it that lies just under the cut. `surrogate` is None where no band loss is expected to help.
    Without rows of both classes, `coverage` and `within_reach` are None and `tiers` is empty.
    """

    regime: Regime
    surrogate: Surrogate | None
    summary: str
    coverage: float | None = None
    cap: float | None = None
    within_reach: float | None = None
    tiers: tuple[Tier, ...] = ()


def diagnose(
    labels: ArrayLike, scores: ArrayLike, budget_share: float, weights: ArrayLike | None = None
) -> Diagnosis:
    """Say what keeps positives out of the top `budget_share` of `scores`.

    The regime depends on ranks alone. The top is separable if coverage is at 90% of its cap.
    Otherwise hard negatives contest it if at least half of the shortfall is within reach, which is
    five budgets of negatives or 2% of them, and hard positives if more lies deeper than that.
    """
    positive = binary_labels(labels)
    values = finite_numbers(scores, "scores", len(positive)).astype(np.float64)
    sizes = np.ones(len(positive)) if weights is None else row_weights(weights, len(positive))
    if min(count := int(positive.sum()), int((~positive).sum())) < _FEWEST_POSITIVES:
        return Diagnosis(
            "unknown",
            None,
            f"{count:,} positives in {len(positive):,} rows cannot show what contests the top. "
            f"That takes at least {_FEWEST_POSITIVES} rows of each class.",
        )
    reach = min(max(_REACH_IN_BUDGETS * budget_share, _SHORTEST_REACH), (1 + budget_share) / 2)
    tiers = _tiers(positive, values, sizes, (budget_share, reach, 1.0))
    cap = min(1.0, budget_share / float(np.average(positive, weights=sizes)))
    caught = coverage(positive, values, as_budget(budget_share), weights=sizes)
    reachable = min(cap, tiers[0].positives + tiers[1].positives) - caught
    within = float(np.clip(reachable / (cap - caught), 0, 1)) if cap > caught else 1.0
    auc = roc_auc_score(positive, values, sample_weight=sizes)
    found = f"The budget catches {caught:.0%} of the positives, of a possible {cap:.0%}"
    regime: Regime
    if caught >= _SEPARABLE_FROM * cap:
        regime, advice = "separable", "so the top is separable and no loss has much to gain"
    elif auc <= 0.5 + chance_margin(positive, sizes):
        regime, advice = "unknown", "and the scores rank no better than chance"
    elif within >= 0.5:
        regime = "hard negatives"
        advice = (
            f"and {within:.0%} of the shortfall lies behind only the top {reach:.1%} of the "
            "negatives, so hard negatives contest the top and the pairwise surrogate, which "
            "pushes them down, suits it"
        )
    else:
        regime = "hard positives"
        advice = (
            f"and {1 - within:.0%} of the shortfall lies below the top {reach:.1%} of the "
            "negatives, so hard positives are the trouble: the trapezoid surrogate, which lifts "
            "them, suits it, but better features may matter more"
        )
    return Diagnosis(regime, _SUITED.get(regime), f"{found}, {advice}.", caught, cap, within, tiers)


def _tiers(
    positive: NDArray[np.bool_], scores: Floats, sizes: Floats, bounds: tuple[float, float, float]
) -> tuple[Tier, ...]:
    rates = false_positive_rates(scores, scores[~positive], sizes[~positive])
    tier = np.searchsorted(bounds[:2], rates)
    in_band = ~positive & (rates <= max(bounds[0], rates[~positive].min()))
    shares = np.where(positive, sizes / sizes[positive].sum(), sizes / sizes[~positive].sum())
    logits = _logits(positive, scores, shares)
    masses = (
        shares,
        shares * expit(np.where(positive, -logits, logits)),
        _band_gradient(positive, in_band, logits, shares),
    )
    columns = [
        np.bincount(tier[side], mass[side], minlength=len(bounds)) / (mass[side].sum() or 1)
        for mass in masses
        for side in (~positive, positive)
    ]
    names = ("in the band", "within reach", "deeper")
    rows = zip(names, bounds, np.transpose(columns).tolist(), strict=True)
    return tuple(Tier(name, float(until), *row) for name, until, row in rows)


def _logits(positive: NDArray[np.bool_], scores: Floats, shares: Floats) -> Floats:
    """The scores, shifted and scaled to where class-weighted cross-entropy would leave them."""
    if scores.min() >= 0 and scores.max() <= 1:
        scores = logit(scores.clip(1e-12, 1 - 1e-12))
    standard = ((scores - scores.mean()) / (scores.std() or 1))[:, None]
    fitted = LogisticRegression(C=1e4).fit(standard, positive, sample_weight=shares)
    return abs(fitted.coef_.item()) * standard[:, 0] + fitted.intercept_.item()


def _band_gradient(
    positive: NDArray[np.bool_], in_band: NDArray[np.bool_], logits: Floats, shares: Floats
) -> Floats:
    """The size of the pairwise loss's gradient on each row, at the last step's temperature."""
    rows = np.flatnonzero(in_band)
    rows = rows[np.argsort(logits[rows])][:: 1 + len(rows) // _BAND_ROWS_COMPARED]
    scale = score_scale(logits[~positive], shares[~positive]) or 1
    width, of_band = SupervisedLearner(cross_entropy).temperature * scale, shares[rows]
    positives, gradient = np.flatnonzero(positive), np.zeros(len(logits))
    for some in np.array_split(positives, 1 + len(positives) // _POSITIVES_AT_ONCE):
        pairs = Outranked(logits[some], logits[rows], of_band / of_band.sum(), width)
        gradient[some], by_band = pairs.backward(shares[some])
        gradient[rows] += by_band
    return np.abs(gradient)
