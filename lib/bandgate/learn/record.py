"""What a built-in learner tells about its fit, and how it says that a fit failed."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from bandgate.errors import BandgateError, require_format

RECORD_FORMAT = 1
_FILE = "training.json"


class FitFailed(BandgateError):
    """A fit diverged or never had a signal, so it left no model worth scoring."""


@dataclass(frozen=True, slots=True)
class TrainingRecord:
    """Curves over a fit's checkpoints, the checkpoint that was kept, and what went wrong.

    Each curve has one entry per entry of `steps`, None where it did not apply. `problems` are
    sentences, each a reason not to trust the model.
    """

    steps: list[int]
    curves: dict[str, list[float | None]]
    best_step: int
    problems: list[str]

    def save(self, directory: Path) -> None:
        """Write the record beside the model."""
        content = {"format": RECORD_FORMAT, **asdict(self)}
        (directory / _FILE).write_text(json.dumps(content, allow_nan=False), encoding="utf-8")

    @classmethod
    def load(cls, directory: Path) -> "TrainingRecord | None":
        """The record in a model's folder, or None if its learner wrote none of this kind."""
        path = directory / _FILE
        try:
            content = json.loads(path.read_bytes())
            found, record = content["format"], TypeAdapter(cls).validate_python(content)
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return None
        require_format(found, RECORD_FORMAT, path)
        return record if record._is_whole() else None

    def _is_whole(self) -> bool:
        values = [value for curve in self.curves.values() for value in curve if value is not None]
        aligned = all(len(curve) == len(self.steps) for curve in self.curves.values())
        return self.best_step in self.steps and aligned and all(map(math.isfinite, values))
