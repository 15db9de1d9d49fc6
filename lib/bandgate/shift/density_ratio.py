"""Importance weights: the ratio of the target's density to the source's, at each source row."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import auc, roc_curve

from bandgate.core.errors import BandgateError
from bandgate.learn.contract import Sample
from bandgate.learn.domain_classifier import DomainModel, Features, Terms
from bandgate.metrics import Indices, effective_count

Weights = NDArray[np.float64]

_FEWEST_ROWS, _FEWEST_CLUSTERS = 20, 10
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
        replicates: Replicate weightings, one per model, that differ from `weights` about as much as
            `weights` may from the truth. A model saw half of each domain, which gives the noise.
            Its products and trees find only part of what is there, so they are stretched.
        cap: The highest ratio that so many rows can support.
        domain_auc: How well the models tell the domains apart, on rows that they never saw.
        unsupported: The share of the target's rows whose ratio is above `cap`.
        unreached: The share of the target that the weights leave out, because of `cap`.
    """

    weights: Weights
    replicates: NDArray[np.float32]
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


@dataclass(frozen=True, slots=True)
class Domain:
    """Encoded rows, their sampling weights, and a code for the rows that belong together.

    A cluster, such as a day or a customer, is never split between a model's halves. Otherwise the
    model memorises each one, and finds no overlap where there is plenty.
    """

    features: Features
    weights: Weights | None = None
    clusters: Indices | None = None

    def __len__(self) -> int:
        return len(self.features)

    def half(self, rng: np.random.Generator) -> NDArray[np.bool_]:
        """A random half of the clusters, or of the rows if the clusters are too few."""
        if self.clusters is not None:
            _, codes, sizes = np.unique(self.clusters, return_inverse=True, return_counts=True)
            if effective_count(sizes.astype(float)) >= _FEWEST_CLUSTERS:
                return rng.permutation(len(sizes))[codes] % 2 == 0
        return rng.permutation(len(self)) % 2 == 0


def estimate_importance(
    source: Mapping[str, Features],
    target: Features,
    categories: tuple[int, ...],
    *,
    sampling_weights: Mapping[str, Weights | None] | None = None,
    clusters: Mapping[str, Indices | None] | None = None,
    names: Sequence[str],
    seed: int,
) -> Importance:
    """Weight the splits in `source`, one of which is "test", so that each resembles the target.

    No label is read. Each split is compared with the target on its own, since splits by time
    differ from one another, and so the test rows have no bearing on the other splits' weights.
    `clusters` are by split, and under "target" the target's.
    """
    sizes, codes, splits = sampling_weights or {}, clusters or {}, {}
    domains = {name: Domain(source[name], sizes.get(name), codes.get(name)) for name in source}
    target_domain = Domain(target, clusters=codes.get("target"))
    for name, domain in domains.items():
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        halvings = _TEST_HALVINGS if name == "test" else 1
        splits[name] = density_ratios(domain, target_domain, categories, halvings, rng)
    rows = _stack(domains["test"], target_domain, np.random.default_rng(seed)).sample
    shares = _unsupported_by_column(rows, categories, splits["test"].cap)
    return Importance(splits, dict(zip(names, shares, strict=True)))


def density_ratios(
    source: Domain,
    target: Domain,
    categories: tuple[int, ...],
    halvings: int,
    rng: np.random.Generator,
) -> Ratios:
    """Halve both domains `halvings` times, and fit a domain model to each half."""
    if min(len(source), len(target)) < _FEWEST_ROWS:
        raise BandgateError(
            f"{len(source):,} source rows cannot be compared with {len(target):,} target rows. "
            f"Give at least {_FEWEST_ROWS} of each, and thousands if you can."
        )
    both = _stack(source, target, rng)
    rows, in_target = both.sample, both.sample.labels
    terms = Terms.fit(rows.features, categories)
    replicates = np.empty((2 * halvings, len(source)), np.float32)
    of_source, of_target = np.zeros(len(source)), np.zeros(len(both.target_rows))
    cap = max(_LOWEST_CAP, _CAP_PER_ROOT_OF_ROWS * math.sqrt(len(source)))
    for at, (in_source_half, in_target_half) in enumerate(_halves(source, target, halvings, rng)):
        fitted = np.concatenate(
            [in_source_half[both.source_rows], in_target_half[both.target_rows]]
        )
        model = DomainModel.fit(terms, rows.take(fitted), rows.take(~fitted))
        logs = model.log_ratios(source.features)
        replicates[at] = _as_weights(logs.whole + _STRETCH * logs.nonlinear, cap, source.weights)
        of_source[~in_source_half] += logs.whole[~in_source_half] / halvings
        logs = model.log_ratios(rows.features[in_target & ~fitted])
        of_target[~fitted[in_target]] += logs.whole / halvings
    scores = np.concatenate([of_source[both.source_rows], of_target])
    # Counted from the ranking, since a model understates the ratio where the source has no rows.
    source_shares, target_shares, _ = roc_curve(in_target, scores, sample_weight=rows.weights)
    excess = target_shares - cap * source_shares
    return Ratios(
        weights=_as_weights(of_source, cap, source.weights),
        replicates=replicates,
        cap=cap,
        domain_auc=float(auc(source_shares, target_shares)),
        unsupported=float(target_shares[excess.argmax()]),
        unreached=float(excess.max()),
    )


@dataclass(frozen=True, slots=True)
class _Stacked:
    """A bounded sample of the source's rows, then one of the target's, which are labelled True."""

    sample: Sample
    source_rows: Indices
    target_rows: Indices


def _stack(source: Domain, target: Domain, rng: np.random.Generator) -> _Stacked:
    columns = max(1, source.features.shape[1])
    most = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // columns))
    of_source, of_target = (
        np.sort(rng.choice(len(rows), min(most, len(rows)), replace=False))
        for rows in (source, target)
    )
    labels = np.arange(len(of_source) + len(of_target)) >= len(of_source)
    weights = np.ones(len(labels))
    if source.weights is not None:
        weights[~labels] = source.weights[of_source] / source.weights[of_source].mean()
    features = np.concatenate([source.features[of_source], target.features[of_target]])
    return _Stacked(Sample(features, labels, weights), of_source, of_target)


def _halves(
    source: Domain, target: Domain, halvings: int, rng: np.random.Generator
) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
    for _ in range(halvings):
        of_source, of_target = source.half(rng), target.half(rng)
        yield of_source, of_target
        yield ~of_source, ~of_target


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
