"""A fitted blend: its file, its members and its scores. It needs no torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from bandgate.core.errors import require_format
from bandgate.learn.contract import Sample, Scorer
from bandgate.learn.contributions import contributions
from bandgate.learn.neural.network import Network
from bandgate.learn.trees import TreeLearner

BLEND_FORMAT = 1

Kind = Literal["trees", "network"]
Scores = NDArray[np.floating]
Pairs = list[tuple[int, int]]

_FILE = "blend.json"
_CHUNK = 32_768
_NARROWEST_SPREAD = 0.25


class Member(BaseModel):
    """A model in the folder `name`. It adds `weight * (score - centre) / spread` to the blend."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    name: Annotated[str, Field(pattern=r"^[\w-]+$")]
    kind: Kind
    centre: float = 0.0
    spread: Annotated[float, Field(gt=0)] = 1.0
    weight: float = 1.0

    def scorer(self, directory: Path, pairs: Pairs) -> Scorer:
        """Its own scores. Only trees see the ratios."""
        if self.kind == "network":
            return Network.load(directory / self.name)
        return OnRatios(TreeLearner().load(directory / self.name), pairs)

    def scaled_to(self, scores: Scores, sample: Sample, budget: float) -> Self:
        """With 0 at half the budget and -1 at four times it, so that members agree at the cut."""
        levels = [1 - min(0.75, 4 * budget), 1 - budget / 2]
        low, high = np.quantile(scores, levels, method="inverted_cdf", weights=sample.weights)
        spread = max(high - low, _NARROWEST_SPREAD * scores.std()) or 1
        return self.model_copy(update={"centre": float(high), "spread": float(spread)})

    def contribution(self, scores: Scores) -> NDArray[np.float64]:
        """What these scores of its own add to the blend's."""
        return self.weight * (scores.astype(np.float64) - self.centre) / self.spread


class Mixture(BaseModel):
    """blend.json: the pairs of columns whose ratios the trees see, and the members."""

    format: int = BLEND_FORMAT
    pairs: Pairs
    members: list[Member]

    def save(self, directory: Path) -> None:
        """Write it beside the members' folders."""
        (directory / _FILE).write_text(self.model_dump_json(), encoding="utf-8")


@dataclass(frozen=True, slots=True)
class Blend:
    """The weighted sum of the members' scores."""

    scorers: dict[Member, Scorer]

    @classmethod
    def load(cls, directory: Path) -> Self:
        """The blend whose `Mixture` and members are in this folder."""
        stored = json.loads((directory / _FILE).read_bytes())
        require_format(stored.get("format"), BLEND_FORMAT, directory / _FILE)
        mixture = Mixture.model_validate(stored)
        return cls({member: member.scorer(directory, mixture.pairs) for member in mixture.members})

    def __call__(self, features: NDArray[np.float32]) -> NDArray[np.float64]:
        total = np.zeros(len(features))
        for at in range(0, len(features), _CHUNK):
            for member, scorer in self.scorers.items():
                total[at : at + _CHUNK] += member.contribution(scorer(features[at : at + _CHUNK]))
        return total

    def contributions(
        self, features: NDArray[np.float32], typical: NDArray[np.float32]
    ) -> NDArray[np.float64]:
        """The members' own, on the blend's scale."""
        total = np.zeros(features.shape)
        for member, scorer in self.scorers.items():
            total += member.weight / member.spread * contributions(scorer, features, typical)
        return total


@dataclass(frozen=True, slots=True)
class OnRatios:
    """Trees that see the columns, then the ratio of each pair."""

    trees: Scorer
    pairs: Pairs

    def __call__(self, features: NDArray[np.float32]) -> Scores:
        return self.trees(with_ratios(features, self.pairs))

    def contributions(
        self, features: NDArray[np.float32], typical: NDArray[np.float32]
    ) -> NDArray[np.float64]:
        """A ratio's goes in halves to its two columns."""
        rows = with_ratios(np.vstack([typical, features]), self.pairs)
        found = contributions(self.trees, rows[1:], rows[0])
        for at, pair in enumerate(self.pairs, start=len(typical)):
            found[:, pair] += found[:, [at]] / 2
        return found[:, : len(typical)]


def with_ratios(features: NDArray[np.float32], pairs: Pairs) -> NDArray[np.float32]:
    """The columns, then each pair's ratio. One that is not finite is a gap."""
    if not pairs:
        return features
    above, below = (features.take(columns, axis=1) for columns in zip(*pairs, strict=True))
    with np.errstate(all="ignore"):
        above /= below
    above[np.isinf(above)] = np.nan
    return np.hstack([features, above])
