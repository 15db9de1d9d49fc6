"""Value caught: coverage in which every positive counts for its amount."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bandgate.core.errors import BandgateError
from bandgate.gate import alerts
from bandgate.gate.bootstrap import RESAMPLES
from bandgate.gate.cases import Cases, Estimand, value_estimand
from bandgate.gate.evidence import Measurements
from bandgate.gate.metrics.base import Forecast, Model
from bandgate.gate.metrics.coverage import Coverage
from bandgate.gate.verdict import ArmResult
from bandgate.metrics import Floats, Indices

_NOTHING = Estimand("value", np.empty(0, np.intp), np.empty(0), 0.0)


class Value(Coverage):
    """Segments are judged on their value too. The count of positives caught is not guarded."""

    def __init__(self, cases: Cases) -> None:
        if cases.rows.amounts is None:
            raise BandgateError("metric: value needs `amounts`. Give what each positive is worth.")
        super().__init__(cases)
        self._overall = replace(value_estimand(cases) or _NOTHING, kind="overall")
        self._worth = np.zeros(len(cases))
        self._worth[self._overall.cases] = self._overall.share

    def worth(self, index: Indices) -> Floats:
        return self._worth[index]

    def best_value(self, scores: Floats) -> float:
        return super().best_value(scores) if self._overall.resolution else 0.0

    def estimands(self) -> Sequence[Estimand]:
        found, positives = [self._overall], np.flatnonzero(self.cases.rows.labels)
        for column, segmentation in self.cases.rows.segments.items():
            codes = segmentation.codes[positives]
            for code, name in enumerate(segmentation.names):
                own = value_estimand(self.cases, positives[codes == code]) or _NOTHING
                found.append(replace(own, kind="segment", column=column, name=name))
        return found

    def measure(
        self,
        estimands: Sequence[Estimand],
        arms: Mapping[str, Sequence[Model]],
        seed: int,
        resamples: int = RESAMPLES,
    ) -> Measurements:
        models = [model for seeds in arms.values() for model in seeds]
        missed = np.array([self.missed(model) for model in models])
        return replace(super().measure(estimands, arms, seed, resamples), missed=missed)

    def missed(self, model: Model) -> Floats:
        """Each positive's share of the whole value, as far as the model does not alert it."""
        alerted = self.raised(model).at(self.cases, self._overall.cases)
        return self._overall.merged(self._overall.share * (1 - alerted))

    def result(self, seeds: Sequence[Model | None]) -> ArmResult:
        """The counts are those of coverage, which stands as `recall`."""
        counted, overall = super().result(seeds), self._overall
        if not overall.resolution:
            return counted
        raised = [self.raised(model) if model else None for model in seeds]
        valued = alerts.by_budget(self.cases, raised, overall.cases, overall.share)
        return counted.model_copy(update=valued | {"recall": counted.value})

    def forecast(self, overall: Estimand) -> Forecast:
        """A model that misses half of the positives typically misses the second largest."""
        rows = self.cases.rows
        assert rows.amounts is not None
        found = self._forecast(overall, self.best_value(rows.amounts * rows.labels), "value")
        return replace(found, missed=float(np.sort(overall.share)[-2:][0]))
