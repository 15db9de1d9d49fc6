"""Resampled coverages, turned into the evidence that the rule weighs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bandgate.judge.cases import Cases
from bandgate.judge.credits import Target
from bandgate.judge.dependence import Dependence
from bandgate.judge.resampling import RESAMPLES, Resampled, resample
from bandgate.judge.rule import MIN_SEEDS, Evidence, SeedNoise
from bandgate.metrics import Floats

_WIDEST_VARIANCE = 1.0


@dataclass(frozen=True, slots=True)
class Measurements:
    """Some arms' coverage of each target, observed and under each clustering's resamples.

    `columns` gives the places of each arm's seeds among all the columns.
    """

    targets: Sequence[Target]
    dependence: Dependence
    columns: Mapping[str, range]
    passes: Sequence[Resampled]

    @classmethod
    def take(
        cls,
        cases: Cases,
        targets: Sequence[Target],
        arms: Mapping[str, Floats],
        *,
        seed: int,
        resamples: int = RESAMPLES,
    ) -> Self:
        """Resample all the seeds of all the arms together. Their scores must be finite."""
        scores: list[Floats] = []
        columns = {}
        for name, seeds in arms.items():
            columns[name] = range(len(scores), len(scores) + len(seeds))
            scores.extend(seeds)
        dependence, rng = Dependence.of(cases), np.random.default_rng(seed)
        passes = [
            resample(cases, targets, scores, clusters, resamples=resamples, rng=rng)
            for clusters in dependence.clusterings
        ]
        return cls(targets, dependence, columns, passes)

    @property
    def resamples(self) -> int:
        """How many resamples each pass drew."""
        return self.passes[0].draws.shape[-1]

    def observed(self, columns: Sequence[int], target: int = 0) -> Floats:
        """The coverage of one target by each of some columns."""
        return self.passes[0].observed[columns, target]

    def evidence(self, new: Sequence[int], old: Sequence[int], target: int = 0) -> Evidence:
        """The mean of the `new` columns minus the mean of the `old`, on one target."""
        return Evidence(
            lift=float(self.observed(new, target).mean() - self.observed(old, target).mean()),
            row_variance=self._variance(target, lambda x: x[new].mean(0) - x[old].mean(0)),
            positives=self.targets[target].effective_positives,
            units=self.dependence.effective_units(self.targets[target]),
            seed_noise=tuple(
                self._seed_noise(arm, target) for arm in (new, old) if len(arm) >= MIN_SEEDS
            ),
        )

    def _seed_noise(self, arm: Sequence[int], target: int) -> SeedNoise:
        return SeedNoise(
            seeds=len(arm),
            variance=float(self.observed(arm, target).var(ddof=1)) / len(arm),
            shared=self._variance(target, lambda x: x[arm] - x[arm].mean(0)) / (len(arm) - 1),
        )

    def _variance(self, target: int, statistic: Callable[[Floats], Floats]) -> float:
        """A statistic's variance over the resamples that hold positives, or the mean of several."""
        variances = []
        for resampled in self.passes:
            draws = resampled.draws[:, target]
            draws = draws[:, np.isfinite(draws[0])]
            if draws.shape[1] < 2:
                return _WIDEST_VARIANCE
            variances.append(float(statistic(draws).var(axis=-1, ddof=1).mean()))
        return self.dependence.variance(variances)
