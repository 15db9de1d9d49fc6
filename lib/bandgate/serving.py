"""A model folder: everything needed to turn rows into scores and alerts."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from bandgate.data.encoding import Encoding
from bandgate.errors import BandgateError, require_format
from bandgate.learn import arms
from bandgate.learn.contract import Scorer
from bandgate.learn.record import FitFailed
from bandgate.store import folder_digest
from bandgate.study import Arm, ReadOptions

MODEL_FORMAT = 1
CARD = "model.json"

_ENCODING, _LEARNER = "encoding.json", "learner"
_REMEDY = "Copy the whole folder again from the run, or from its artifacts in MLflow."


class ModelCard(BaseModel):
    """model.json: where a model came from, how to load it, and the score from which it alerts."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: int = MODEL_FORMAT
    study: str
    verdict: str
    metric: str
    budget: str | None
    threshold: float
    name: str
    arm: Arm
    settings: dict[str, JsonValue]
    seed: int
    read: ReadOptions
    content: str = ""


@dataclass(frozen=True, slots=True)
class Model:
    """A loaded model folder."""

    card: ModelCard
    encoding: Encoding
    scorer: Scorer

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Load a run's `model/` folder. The run's own folder will do as well."""
        if not (folder / CARD).is_file() and (folder / "model" / CARD).is_file():
            folder = folder / "model"
        card = _read_card(folder)
        if card.content != _content(folder):
            raise BandgateError(f"{folder}: a file of this model is missing or changed. {_REMEDY}")
        scorer = arms.load(card.arm, card.settings, folder / _LEARNER)
        return cls(card, Encoding.load(folder / _ENCODING), scorer)

    def predict(self, features: NDArray[np.float32]) -> pd.DataFrame:
        """`score` and `alert` for each encoded row, in order."""
        scores = checked_scores(self.scorer, features).astype(np.float64)
        return pd.DataFrame({"score": scores, "alert": scores >= self.card.threshold})


def save_model(folder: Path, card: ModelCard, encoding_file: Path, learner_folder: Path) -> None:
    """Write a new model folder. Its card comes last, so a folder with a card is whole."""
    shutil.copytree(learner_folder, folder / _LEARNER)
    shutil.copyfile(encoding_file, folder / _ENCODING)
    sealed = card.model_copy(update={"content": _content(folder)})
    (folder / CARD).write_text(sealed.model_dump_json(indent=2), encoding="utf-8")


def checked_scores(scorer: Scorer, features: NDArray[np.float32]) -> NDArray[np.floating]:
    """One finite score per row, or else `FitFailed`."""
    if not len(features):
        return np.empty(0, np.float32)
    scores = np.asarray(scorer(features))
    if scores.shape not in ((len(features),), (len(features), 1)):
        raise BandgateError(
            f"A model gave scores of shape {scores.shape} for {len(features):,} rows. Make the "
            "function that the learner's `load` returns give one score per row."
        )
    scores = scores.reshape(-1).astype(np.result_type(scores, np.float32), copy=False)
    if bad := np.count_nonzero(~np.isfinite(scores)):
        raise FitFailed(f"The model scores {bad:,} of {len(scores):,} rows as NaN or infinite.")
    return scores


def _read_card(folder: Path) -> ModelCard:
    path = folder / CARD
    if not path.is_file():
        raise BandgateError(f"{folder}: there is no {CARD} here. Give a run's model/ folder.")
    try:
        stored = json.loads(path.read_bytes())
        require_format(stored.get("format"), MODEL_FORMAT, path)
        return ModelCard.model_validate(stored)
    except (json.JSONDecodeError, UnicodeError, AttributeError, RecursionError, ValidationError):
        raise BandgateError(f"{path}: this file is damaged. {_REMEDY}") from None


def _content(folder: Path) -> str:
    return folder_digest(folder, without=CARD)
