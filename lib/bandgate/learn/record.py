"""What a built-in learner tells about its fit, and how it says that a fit failed."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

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
        if not path.is_file():
            return None
        content = json.loads(path.read_text(encoding="utf-8"))
        if not isinstance(content, dict) or not {"format", "curves"} <= content.keys():
            return None
        require_format(content.pop("format"), RECORD_FORMAT, path)
        return cls(**content)
