"""The built-in losses of an arm, each with its gradient.

A user's own has the same form, `f(scores, batch, **with)`, but takes tensors and gives one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from bandgate.learn.quantiles import Scores, tail_quantiles
from bandgate.learn.search import searching

Array = TypeVar("Array")


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch(Generic[Array]):
    """Comes with `scores`, which are those of some positives and of randomly drawn negatives.

    Both classes are always present, and rows are drawn in proportion to their sampling weights.

    Attributes:
        positive: Marks the positives among `scores`, which come first.
        band: Further scores, with gradient: a random draw from the top `beta` of all the training
            negatives, highest first. They are kept apart so that they bias no mean or quantile.
        queued: The positives' scores from the step before, detached.
        width: A sigmoid's width in units of score: the annealed temperature times the random
            negatives' interquartile range. It is above zero.
        beta: The false-positive rate at the band's lower edge.
        budget: The share of rows that can be alerted.
        prevalence: The share of all training rows that are positive.
        progress: The share of the fit's steps that are done.
    """

    positive: Array
    band: Array
    queued: Array
    width: float
    beta: float
    budget: float
    prevalence: float
    progress: float


class Gradient(NamedTuple):
    """A loss's value, and its gradients by `scores` and by `batch.band`."""

    value: float
    by_scores: Scores
    by_band: Scores


Loss = Callable[[Any, Batch[Any]], Any]
Numerator = Literal["live", "pool"]
Surrogate = Literal["pairwise", "trapezoid"]
Skipped = Annotated[float, Field(ge=0, lt=1)]

# Alone, or from the first step, a loss that sees only the top can lose the rest of the ranking.
# And where most positives lie under the band, a large weight pays the model to flatten its top.
BLEND_SPACE: dict[str, list[Any]] = {
    "warmup": [0.3],
    "loss_weight": [0.3, 0.15, 0.6],
}


class Outranked:
    """The soft weight of the `others` that lies `above` each score, with a sigmoid of `width`."""

    def __init__(self, scores: Scores, others: Scores, weights: Scores, width: float) -> None:
        self._weights, self._width = weights.astype(scores.dtype, copy=False), width
        # A sigmoid is (1 + tanh(margin / 2)) / 2, and a matrix product is the quickest subtraction.
        left, right = (
            np.ones((len(scores), 2), scores.dtype),
            np.ones((2, len(others)), scores.dtype),
        )
        left[:, 1], right[0] = -scores, others
        self._tanhs = np.dot(left, right)
        self._tanhs *= 0.5 / width
        np.tanh(self._tanhs, out=self._tanhs)
        self.above: Scores = (self._tanhs @ self._weights + self._weights.sum()) / 2

    def backward(self, by_above: Scores) -> tuple[Scores, Scores]:
        """A loss's gradients by the scores and by the others, from that by `above`."""
        slopes = np.square(self._tanhs)
        np.subtract(1, slopes, out=slopes)
        by_above = (by_above / (4 * self._width)).astype(slopes.dtype, copy=False)
        return -by_above * (slopes @ self._weights), (by_above @ slopes) * self._weights


def log_loss(scores: Scores, positives: int) -> tuple[float, Scores]:
    """That of logits whose first are the positives, with equal total weight on each class."""
    signs, shares = _signs_and_shares(len(scores), positives, scores.dtype)
    margins = scores * signs
    losses = np.log1p(np.exp(-np.abs(margins))) + np.maximum(margins, 0)
    return float(losses @ shares), np.exp(margins - losses) * signs * shares


@lru_cache(maxsize=8)
def _signs_and_shares(rows: int, positives: int, dtype: np.dtype[Any]) -> tuple[Scores, Scores]:
    counts = [positives, rows - positives]
    return np.repeat([-1, 1], counts).astype(dtype), (0.5 / np.repeat(counts, counts)).astype(dtype)


def cross_entropy(scores: Scores, batch: Batch[Any]) -> Gradient:
    """Class-weighted cross-entropy: the baseline, and every other loss's warm-up."""
    return Gradient(*log_loss(scores, int(batch.positive.sum())), np.zeros_like(batch.band))


@searching(**BLEND_SPACE)
def hard_negatives(scores: Scores, batch: Batch[Any]) -> Gradient:
    """Cross-entropy between the positives and the band's negatives alone."""
    positives = scores[batch.positive]
    value, gradient = log_loss(np.concatenate([positives, batch.band]), len(positives))
    return _gradient(value, gradient[: len(positives)], gradient[len(positives) :], scores, batch)


@searching(**BLEND_SPACE)
def pairwise_pauc(
    scores: Scores, batch: Batch[Any], *, pos_numerator: Numerator = "live", skip: Skipped = 0.0
) -> Gradient:
    """The soft chance that a negative of the band outranks a positive.

    `skip` leaves out that share of the band from its top, so that `alpha = skip * beta`.
    """
    positives, band = _positives(scores, batch, pos_numerator), _below_alpha(batch, skip)
    return _gradient(*_chance_above(positives, band, batch.width), scores, batch)


@searching(**BLEND_SPACE)
def trapezoid_pauc(
    scores: Scores, batch: Batch[Any], *, pos_numerator: Numerator = "live", skip: Skipped = 0.0
) -> Gradient:
    """The soft share of positives under the band's two edges. It only lifts the positives."""
    positives, edges = _positives(scores, batch, pos_numerator), _below_alpha(batch, skip)[[0, -1]]
    value, by_positives, _ = _chance_above(positives, edges, batch.width)
    return _gradient(value, by_positives, edges[:0], scores, batch)


@searching(**BLEND_SPACE, surrogate=["pairwise", "trapezoid"], pos_numerator=["live", "pool"])
def pauc(
    scores: Scores,
    batch: Batch[Any],
    *,
    surrogate: Surrogate = "pairwise",
    pos_numerator: Numerator = "live",
    skip: Skipped = 0.0,
) -> Gradient:
    """The band loss, with its surrogate and numerator left to the search."""
    loss = pairwise_pauc if surrogate == "pairwise" else trapezoid_pauc
    return loss(scores, batch, pos_numerator=pos_numerator, skip=skip)


@searching(**BLEND_SPACE)
def smooth_ap(scores: Scores, batch: Batch[Any]) -> Gradient:
    """One minus smooth average precision, at the training rows' own prevalence."""
    positives, (under, negatives, shares) = scores[batch.positive], _all_negatives(scores, batch)
    # With the step's positives counting one each, the negatives must count this many in all.
    total = len(positives) * (1 - batch.prevalence) / batch.prevalence
    false = Outranked(positives, negatives, shares * total, batch.width)
    true = Outranked(positives, positives, np.ones_like(positives), batch.width)
    # A positive's comparison with itself gives a half, where it should count in full.
    alerts = false.above + true.above + 0.5
    wrong, each = false.above / alerts, 1 / (alerts * len(positives))
    by_positives, by_negatives = false.backward((1 - wrong) * each)
    by_positives += np.add(*true.backward(-wrong * each))
    by_band, by_rest = np.split(by_negatives, [len(batch.band)])
    gradient = _gradient(float(wrong.mean()), by_positives, by_band, scores, batch)
    gradient.by_scores[under] = by_rest
    return gradient


@searching(**BLEND_SPACE)
def recall_at_quantile(scores: Scores, batch: Batch[Any]) -> Gradient:
    """The soft share of positives under the budget's threshold. It only lifts the positives."""
    positives, (_, negatives, shares) = scores[batch.positive], _all_negatives(scores, batch)
    own = np.full(len(positives), batch.prevalence / len(positives))
    weights = np.concatenate([own, shares * (1 - batch.prevalence)])
    threshold = tail_quantiles(np.concatenate([positives, negatives]), [batch.budget], weights)
    value, by_positives, _ = _chance_above(positives, threshold, batch.width)
    return _gradient(value, by_positives, threshold[:0], scores, batch)


BUILT_IN = (
    *(cross_entropy, hard_negatives, pairwise_pauc, trapezoid_pauc),
    *(pauc, smooth_ap, recall_at_quantile),
)


def _chance_above(scores: Scores, others: Scores, width: float) -> tuple[float, Scores, Scores]:
    """The soft chance that one of the others outranks a score, and its gradients by both."""
    pairs = Outranked(scores, others, np.full_like(others, 1 / len(others)), width)
    by_scores, by_others = pairs.backward(np.full_like(scores, 1 / len(scores)))
    return float(pairs.above.sum()) / len(scores), by_scores, by_others


def _gradient(
    value: float, by_positives: Scores, by_band: Scores, scores: Scores, batch: Batch[Any]
) -> Gradient:
    """From that by the live positives, after any queued ones, and by the band's lowest rows."""
    gradient = Gradient(value, np.zeros_like(scores), np.zeros_like(batch.band))
    gradient.by_scores[batch.positive] = by_positives[-np.count_nonzero(batch.positive) :]
    gradient.by_band[len(batch.band) - len(by_band) :] = by_band
    return gradient


def _positives(scores: Scores, batch: Batch[Any], numerator: Numerator) -> Scores:
    live = scores[batch.positive]
    return live if numerator == "live" else np.concatenate([batch.queued, live])


def _below_alpha(batch: Batch[Any], skip: float) -> Scores:
    return batch.band[int(skip * len(batch.band)) :]


def _all_negatives(scores: Scores, batch: Batch[Any]) -> tuple[Any, Scores, Scores]:
    """Which random negatives lie under the band; the band and those; what each stands for."""
    under = ~batch.positive & (scores <= batch.band[-1])
    counts = [len(batch.band), int(under.sum())]
    shares = np.repeat(np.divide([batch.beta, 1 - batch.beta], np.maximum(1, counts)), counts)
    return under, np.concatenate([batch.band, scores[under]]), shares
