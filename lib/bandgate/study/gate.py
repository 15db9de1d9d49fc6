"""The study's `gate:` section."""

from typing import Annotated, Literal

from pydantic import Field

from bandgate.study.quantities import Share
from bandgate.study.section import Names, Section

DEFAULT_MIN_LIFT = 0.01
DEFAULT_MAX_DROP = 0.05
DEFAULT_CONFIDENCE = 0.95


class Gate(Section):
    """The decision rule, fixed before the test rows are read."""

    baselines: Names = ()
    metric: Literal["coverage"] = "coverage"
    min_lift: Annotated[Share, Field(ge=0, lt=1)] = DEFAULT_MIN_LIFT
    max_drop: Annotated[Share, Field(ge=0, lt=1)] = DEFAULT_MAX_DROP
    confidence: Annotated[Share, Field(ge=0.5, lt=1)] = DEFAULT_CONFIDENCE
    looks: Annotated[int, Field(ge=1, le=10_000)] | None = None
