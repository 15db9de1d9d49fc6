"""Importance weights: how much commoner each source row's kind is among the target's rows."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from bandgate.errors import BandgateError
from bandgate.learn.contract import Sample
from bandgate.learn.pu.domain import DomainModel, Features, Terms

Weights = NDArray[np.float64]

FEWEST_ROWS = 20
_TEST_HALVINGS = 4
_MOST_ROWS, _MOST_CELLS = 60_000, 4_000_000
_LOWEST_CAP, _CAP_PER_ROOT_OF_ROWS = 20.0, 0.2
_LOG_RATIO_LIMIT = 12.0
_STRETCH = 0.75
_BINS = 64


@dataclass(frozen=True, slots=True)
class Ratios:
    """One set of source rows against the target.

    Attributes:
        weights: Each row's density ratio, from models that never saw the row. It is cut off at
            `cap`, then scaled to a mean of 1.
        rivals: Other weightings, one from each model, that stray from `weights` about as far as
            `weights` may from the truth. A model saw half of each domain, which gives the noise.
            Its products and trees find only part of what is there, so they are stretched.
        cap: The highest ratio that so many rows can support.
        domain_auc: How well the models tell the domains apart, on rows that they never saw.
        unsupported: The share of the target's rows whose ratio is above `cap`.
        unreached: The share of the target that the weights leave out, because of `cap`.
    """

    weights: Weights
    rivals: NDArray[np.float32]
    cap: float
    domain_auc: float
    unsupported: float
    unreached: float


@dataclass(frozen=True, slots=True)
class Importance:
    """Each split's ratios, and for each column the share of the target unsupported by it alone."""

    splits: Mapping[str, Ratios]
    unsupported_by_column: Mapping[str, float]

    @property
    def weights(self) -> dict[str, Weights]:
        """Each split's frozen weights."""
        return {name: ratios.weights for name, ratios in self.splits.items()}


def estimate_importance(
    source: Mapping[str, Features],
    target: Features,
    categories: tuple[int, ...],
    *,
    sampling_weights: Mapping[str, Weights | None] | None = None,
    names: Sequence[str],
    seed: int,
) -> Importance:
    """Weigh the splits in `source`, one of which is "test", so that each resembles the target.

    No label is read. Each split is compared with the target on its own, since splits by time
    differ from one another, and so the test rows have no bearing on the other splits' weights.
    """
    sizes, splits = sampling_weights or {}, {}
    for name, features in source.items():
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        halvings = _TEST_HALVINGS if name == "test" else 1
        splits[name] = density_ratios(features, target, categories, sizes.get(name), halvings, rng)
    rows = _both(source["test"], target, sizes.get("test"), np.random.default_rng(seed)).sample
    shares = _unsupported_by_column(rows, categories, splits["test"].cap)
    return Importance(splits, dict(zip(names, shares, strict=True)))


def density_ratios(
    source: Features,
    target: Features,
    categories: tuple[int, ...],
    sampling_weights: Weights | None,
    halvings: int,
    rng: np.random.Generator,
) -> Ratios:
    """Halve both domains `halvings` times, and fit a domain model to each half."""
    if min(len(source), len(target)) < FEWEST_ROWS:
        raise BandgateError(
            f"{len(source):,} source rows cannot be compared with {len(target):,} target rows. "
            f"Give at least {FEWEST_ROWS} of each, and thousands if you can."
        )
    both = _both(source, target, sampling_weights, rng)
    rows, in_target = both.sample, both.sample.labels
    terms = Terms.fit(rows.features, categories)
    rivals = np.empty((2 * halvings, len(source)), np.float32)
    of_source, of_target = np.zeros(len(source)), np.zeros(np.count_nonzero(in_target))
    cap = max(_LOWEST_CAP, _CAP_PER_ROOT_OF_ROWS * math.sqrt(len(source)))
    for at, (seen_source, seen_target) in enumerate(_halves(source, of_target, halvings, rng)):
        seen = np.concatenate([seen_source[both.source_rows], seen_target])
        model = DomainModel.fit(terms, _take(rows, seen), _take(rows, ~seen))
        logs = model.log_ratios(source)
        rivals[at] = _as_weights(logs.whole + _STRETCH * logs.intricate, cap, sampling_weights)
        of_source[~seen_source] += logs.whole[~seen_source] / halvings
        logs = model.log_ratios(rows.features[in_target & ~seen])
        of_target[~seen_target] += logs.whole / halvings
    scores = np.concatenate([of_source[both.source_rows], of_target])
    excess = (of_target - math.log(cap)).clip(min=0)
    return Ratios(
        weights=_as_weights(of_source, cap, sampling_weights),
        rivals=rivals,
        cap=cap,
        domain_auc=float(roc_auc_score(in_target, scores, sample_weight=rows.weights)),
        unsupported=float(np.mean(excess > 0)),
        unreached=float(np.mean(1 - np.exp(-excess))),
    )


@dataclass(frozen=True, slots=True)
class _Both:
    """The source's rows at `source_rows`, then rows of the target, which are labelled True."""

    sample: Sample
    source_rows: NDArray[np.int64]


def _both(
    source: Features, target: Features, sampling_weights: Weights | None, rng: np.random.Generator
) -> _Both:
    most = max(FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // max(1, source.shape[1])))
    of_source, of_target = (
        np.sort(rng.choice(len(rows), min(most, len(rows)), replace=False))
        for rows in (source, target)
    )
    labels = np.arange(len(of_source) + len(of_target)) >= len(of_source)
    weights = np.ones(len(labels))
    if sampling_weights is not None:
        weights[~labels] = sampling_weights[of_source] / sampling_weights[of_source].mean()
    features = np.concatenate([source[of_source], target[of_target]])
    return _Both(Sample(features, labels, weights), of_source)


def _halves(
    source: np.ndarray, target: np.ndarray, halvings: int, rng: np.random.Generator
) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
    for _ in range(halvings):
        of_source, of_target = (rng.permutation(len(rows)) % 2 == 0 for rows in (source, target))
        yield of_source, of_target
        yield ~of_source, ~of_target


def _take(rows: Sample, chosen: NDArray[np.bool_]) -> Sample:
    assert rows.weights is not None
    return Sample(rows.features[chosen], rows.labels[chosen], rows.weights[chosen])


def _as_weights(log_ratios: Weights, cap: float, sampling_weights: Weights | None) -> Weights:
    ratios = np.exp(log_ratios.clip(-_LOG_RATIO_LIMIT, math.log(cap)))
    return ratios / np.average(ratios, weights=sampling_weights)


def _unsupported_by_column(
    rows: Sample, categories: tuple[int, ...], cap: float
) -> Iterator[float]:
    """The share of the target that falls in bins where it is over `cap` times as common."""
    assert rows.weights is not None
    for column, codes in zip(rows.features.T, categories, strict=True):
        known = ~np.isnan(column)
        bins = np.zeros(len(column), np.intp)
        bins[known] = 1 + (column[known] if codes else _quantile_bins(column, rows.labels)[known])
        target, source = (
            np.bincount(bins, rows.weights * side) / rows.weights[side].sum()
            for side in (rows.labels, ~rows.labels)
        )
        yield float(target[target > cap * source].sum())


def _quantile_bins(column: Features, in_target: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Each quantile of the target's values is a bin, and so is each stretch between two."""
    values = np.sort(column[in_target & ~np.isnan(column)])
    edges = np.unique(values[:: max(1, len(values) // _BINS)])
    return edges.searchsorted(column, "left") + edges.searchsorted(column, "right")
