"""The band loss's two neighbours: one over the whole ranking, and one at a single threshold."""

from bandgate.learn.losses.band import tail_quantile
from bandgate.learn.losses.contest import Contest, Term
from bandgate.learn.losses.pooled import IGNORE_INDEX, QUEUE_SIZE, PooledLoss, Reduction
from bandgate.learn.losses.settings import require_share
from bandgate.learn.losses.surrogates import smooth_ap, trapezoid

_TEMPERATURE = 0.01


class SmoothAPLoss(PooledLoss):
    """One minus smoothed average precision. `temperature` is in units of logit."""

    def __init__(
        self,
        num_classes: int = 1,
        queue_size: int = QUEUE_SIZE,
        temperature: float = _TEMPERATURE,
        *,
        reduction: Reduction = "mean",
        ignore_index: int = IGNORE_INDEX,
        gather_distributed: bool | None = None,
    ) -> None:
        super().__init__(
            num_classes,
            rate=None,
            queue_size=queue_size,
            temperature=temperature,
            reduction=reduction,
            ignore_index=ignore_index,
            gather_distributed=gather_distributed,
        )

    def _term(self, contest: Contest) -> Term:
        positives, negatives = contest.side(contest.positive), contest.side(~contest.positive)
        if not (positives and negatives):
            return Term()
        loss = smooth_ap(
            positives.scores,
            negatives.scores,
            self.temperature,
            positive_weights=positives.weights,
            negative_weights=negatives.weights,
        )
        return Term(loss, signal=positives.live + negatives.live > 0)


class RecallAtQuantileLoss(PooledLoss):
    """One minus the soft recall in the top `quantile` of all rows.

    The threshold is detached, so gradient only lifts the positives. `temperature` is in units of
    logit.
    """

    def __init__(
        self,
        num_classes: int = 1,
        quantile: float = 0.005,
        queue_size: int = QUEUE_SIZE,
        temperature: float = _TEMPERATURE,
        *,
        reduction: Reduction = "mean",
        ignore_index: int = IGNORE_INDEX,
        gather_distributed: bool | None = None,
    ) -> None:
        require_share("quantile", quantile)
        super().__init__(
            num_classes,
            rate=quantile,
            queue_size=queue_size,
            temperature=temperature,
            reduction=reduction,
            ignore_index=ignore_index,
            gather_distributed=gather_distributed,
        )
        self.quantile = quantile

    def _term(self, contest: Contest) -> Term:
        drawn, positives = contest.side(contest.iid), contest.side(contest.positive)
        if not drawn:
            return Term()
        threshold = tail_quantile(drawn.scores, self.quantile, drawn.weights)
        edge_rows = drawn.effective_size(threshold, self.quantile)
        if not positives:
            return Term(edge_rows=edge_rows)
        loss = trapezoid(
            positives.scores, threshold[None], self.temperature, positive_weights=positives.weights
        )
        return Term(loss, positives.live > 0, edge_rows)
