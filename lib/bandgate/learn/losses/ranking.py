"""The ranking losses as torch modules: partial AUC, smooth AP and recall at a quantile."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from bandgate.core.errors import BandgateError
from bandgate.learn.losses.checks import require_choice, require_count, require_share
from bandgate.learn.losses.functional import (
    share_above,
    smooth_ap,
    tail_quantile,
    tail_quantiles,
    trapezoid,
    trapezoid_rule,
    weighted_mean,
)
from bandgate.learn.losses.pooled import (
    IGNORE_INDEX,
    QUEUE_SIZE,
    OneVsRest,
    PooledLoss,
    Reduction,
    Subset,
    Term,
    uncompiled,
)
from bandgate.learn.quantiles import QUARTILES

Surrogate = Literal["trapezoid", "pairwise"]
Scale = Literal["iqr", "band"]
Numerator = Literal["pool", "live"]

_SMALLEST_SCALE = 1e-12
_TEMPERATURE = 0.01


@dataclass(frozen=True, slots=True)
class BandTerm(Term):
    """One class's part of the band loss, with its entry in each of the `Diagnostics`."""

    t_alpha: float = math.nan
    t_beta: float = math.nan
    tau_eff: float = math.nan
    zero_scale: bool = False
    band_neg_count: int = 0
    grad_pos_count: int = 0
    pauc_var: float = math.nan


@dataclass(frozen=True, slots=True, eq=False)
class Diagnostics(Mapping[str, Tensor]):
    """One value per class in each field, NaN where it is undefined. Fields are also keys.

    `t_alpha` and `t_beta` are the band's upper and lower edges, and `tau_eff` is the sigmoid's
    width. `zero_scale` says that tied scores left no scale. `band_neg_count` counts the pool's
    negatives in the band and `grad_pos_count` the live positives, on all ranks. `pauc_var` is the
    variance over positives of the share of the band that each outranks.
    """

    t_alpha: Tensor
    t_beta: Tensor
    tau_eff: Tensor
    zero_scale: Tensor
    band_neg_count: Tensor
    grad_pos_count: Tensor
    pauc_var: Tensor

    @classmethod
    def of(cls, terms: Sequence[BandTerm], device: torch.device) -> "Diagnostics":
        """Collect the classes' values."""
        columns = ([getattr(term, field.name) for term in terms] for field in fields(cls))
        return cls(*(torch.tensor(column, device=device) for column in columns))

    def __getitem__(self, name: str) -> Tensor:
        if name not in list(self):
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self))

    def __len__(self) -> int:
        return len(fields(self))


class PAUCAtBudgetLoss(PooledLoss):
    """The soft chance that a negative between the rates `alpha` and `beta` outranks a positive.

    The band's edges are detached quantiles of the pool's iid negatives. The sigmoid's width is
    `temperature` times their interquartile range, or times the band's width if `tau_scale` is
    "band", so shifting or stretching the logits changes nothing.

    The "pairwise" surrogate lifts positives and lowers the band's negatives. "trapezoid" only
    lifts positives, over `n_knots` thresholds, and fails where hard negatives fill the top.
    `pos_numerator` averages over the whole "pool" of positives, or over the "live" ones alone.
    """

    def __init__(
        self,
        num_classes: int = 1,
        alpha: float = 0.0,
        beta: float = 0.005,
        surrogate: Surrogate = "trapezoid",
        *,
        n_knots: int = 2,
        tau_scale: Scale = "iqr",
        pos_numerator: Numerator = "pool",
        queue_size: int = QUEUE_SIZE,
        temperature: float = 0.1,
        reduction: Reduction = "mean",
        ignore_index: int = IGNORE_INDEX,
        gather_distributed: bool | None = None,
    ) -> None:
        _require_band(alpha, beta)
        require_choice("surrogate", surrogate, get_args(Surrogate))
        require_count("n_knots", n_knots, least=2)
        require_choice("tau_scale", tau_scale, get_args(Scale))
        require_choice("pos_numerator", pos_numerator, get_args(Numerator))
        super().__init__(
            num_classes,
            rate=beta,
            queue_size=queue_size,
            temperature=temperature,
            reduction=reduction,
            ignore_index=ignore_index,
            gather_distributed=gather_distributed,
        )
        self.alpha, self.beta = alpha, beta
        self.surrogate = surrogate
        self.n_knots = n_knots
        self.tau_scale = tau_scale
        self.pos_numerator = pos_numerator

    @uncompiled
    def forward(
        self,
        logits: Tensor,
        targets: Tensor,
        iid_mask: Tensor | None = None,
        *,
        sample_weight: Tensor | None = None,
        return_diagnostics: bool = False,
    ) -> Any:
        """The loss, as `PooledLoss.forward` gives it; if asked, paired with its `Diagnostics`."""
        pools = self._pools(logits, targets, iid_mask, sample_weight)
        terms = [self._term(pool) for pool in pools]
        loss = self._reduce(pools, terms)
        return (loss, Diagnostics.of(terms, loss.device)) if return_diagnostics else loss

    def _term(self, pool: OneVsRest) -> BandTerm:
        negative = ~pool.positive
        drawn = pool.subset(negative & pool.iid)
        if not drawn:
            return BandTerm()
        knots, scale = self._knots_and_scale(drawn)
        upper, lower = knots[0].item(), knots[-1].item()
        band = pool.subset(negative & (pool.scores >= lower) & (pool.scores <= upper))
        zero_scale = scale <= _SMALLEST_SCALE
        placed = BandTerm(
            edge_rows=drawn.effective_size(knots[-1], self.beta),
            t_alpha=upper,
            t_beta=lower,
            tau_eff=self.temperature * (self._fallback_scale(pool) if zero_scale else scale),
            zero_scale=zero_scale,
            band_neg_count=len(band),
        )
        compared = band if self.surrogate == "pairwise" else Subset(knots, trapezoid_rule(knots), 0)
        return self._ranked(placed, pool.subset(pool.positive), compared)

    def _knots_and_scale(self, drawn: Subset) -> tuple[Tensor, float]:
        rates = np.linspace(self.alpha, self.beta, self.n_knots).tolist()
        ends = QUARTILES if self.tau_scale == "iqr" else (self.alpha, self.beta)
        found = tail_quantiles(drawn.scores, [*ends, *rates], drawn.weights)
        high, low = found[:2].tolist()
        return found[2:], high - low

    def _fallback_scale(self, pool: OneVsRest) -> float:
        """The range of all scores, or 1, so that a network with tied outputs can still learn."""
        self._health.warn_once(
            "scale",
            f"The negatives' scores tie, so tau_scale={self.tau_scale!r} gives a scale of zero and "
            "the range of all scores stands in. Pass logits rather than probabilities, warm up "
            "with cross-entropy, and make sure that the pool is large enough.",
        )
        low, high = map(float, pool.scores.detach().aminmax())
        return high - low if high - low > _SMALLEST_SCALE else 1.0

    def _ranked(self, placed: BandTerm, positives: Subset, compared: Subset) -> BandTerm:
        if self.pos_numerator == "live":
            positives = positives.only_live()
        if not positives:
            return placed
        missed = share_above(positives.scores, compared.scores, placed.tau_eff, compared.weights)
        loss = weighted_mean(missed, positives.weights)
        deviations = missed.detach() - loss.detach()
        return replace(
            placed,
            loss=loss,
            signal=positives.live + compared.live > 0,
            grad_pos_count=positives.live,
            pauc_var=weighted_mean(deviations.square(), positives.weights).item(),
        )


def _require_band(alpha: float, beta: float) -> None:
    require_share("alpha", alpha, zero=True)
    require_share("beta", beta)
    if alpha >= beta:
        raise BandgateError(
            f"alpha={alpha!r} is not below beta={beta!r}, so the band is empty. The usual band is "
            "alpha=0 with beta at the budget."
        )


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

    def _term(self, pool: OneVsRest) -> Term:
        positives, negatives = pool.subset(pool.positive), pool.subset(~pool.positive)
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

    def _term(self, pool: OneVsRest) -> Term:
        drawn, positives = pool.subset(pool.iid), pool.subset(pool.positive)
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
