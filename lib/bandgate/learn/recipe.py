"""The settings that every neural arm shares, whatever its loss."""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from bandgate.learn.search import searching

Positive = Annotated[float, Field(gt=0)]
Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], Field(max_length=16)]

_FEWEST_STEPS, _MOST_STEPS = 300, 3000
_POSITIVES_AT_FEWEST_STEPS = 1000


@searching(
    penalty=[1.0, 0.5, 0.15, 2.0],
    noise=[0.25, 0.1],
    learning_rate=[0.01, 0.02, 0.005],
    hidden=[[32, 32], [64, 64]],
)
@dataclass(frozen=True, slots=True, kw_only=True)
class Recipe:
    """The network, its optimiser and its schedule. docs/training.md explains each setting."""

    hidden: Widths = (32, 32)
    steps: Annotated[int, Field(ge=10, le=10_000_000)] | None = None
    learning_rate: Positive = 0.01
    penalty: Annotated[float, Field(ge=0)] = 1.0
    noise: Annotated[float, Field(ge=0, le=10)] = 0.25
    warmup: Annotated[float, Field(ge=0, le=0.6)] = 0.0
    loss_weight: Annotated[float, Field(gt=0, le=1)] = 1.0
    beta: Annotated[float, Field(gt=0, le=0.5)] | None = None
    temperature: Positive = 0.05

    def steps_for(self, positives: int) -> int:
        """`steps` if it is set, and otherwise a number that grows with the root of `positives`."""
        growth = math.sqrt(max(1, positives / _POSITIVES_AT_FEWEST_STEPS))
        return self.steps or min(_MOST_STEPS, round(_FEWEST_STEPS * growth))
