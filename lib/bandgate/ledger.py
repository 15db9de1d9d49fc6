"""The ledger of looks: how many verdicts have been reached on the same test positives.

Rerunning until a challenger passes voids the confidence level. A growing table changes its hash
every week, so rows are recognised one by one, by marks (hashes) of the positives.
"""

import hashlib
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from bandgate.budget import Budget
from bandgate.errors import BandgateError, require_format
from bandgate.rows import Rows
from bandgate.study import Gate

LEDGER_FORMAT = 1
SAME_ROWS = 0.5
"""An earlier look counts while it holds at least this share of today's test positives."""

Marks = Mapping[str, NDArray[np.uint64]]

_MARKS = "marks_"


@dataclass(frozen=True, slots=True)
class _Look:
    number: int
    could_adopt: bool
    marks: Marks


def question(
    rows: Rows,
    scores: Mapping[str, NDArray[np.floating]],
    budget: Budget,
    gate: Gate,
    *rest: object,
) -> str:
    """A digest of all that a verdict depends on. `rest` holds any further plain settings."""
    roles = [rows.labels, rows.times, rows.groups, rows.entities, rows.weights, rows.amounts]
    segments = [segmentation.codes for segmentation in rows.segments.values()]
    digest = hashlib.sha256(repr([str(budget), gate.model_dump(), list(scores), *rest]).encode())
    for array in (*roles, *segments, *scores.values()):
        digest.update(b"-" if array is None else np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()


def record_look(home: Path, asked: str, marks: Marks, planned: int | None) -> int:
    """Enter a look and return its number on these rows, from 1.

    Asking the same `question` again is a replay, and keeps its number. Looks past the `planned`
    count cannot adopt, so they do not delay the day when enough fresh rows have arrived.
    """
    folder = home / "ledger"
    folder.mkdir(parents=True, exist_ok=True)
    entry = folder / f"{asked}.npz"
    with FileLock(folder / ".lock"):
        if entry.exists():
            return _read(entry).number
        earlier = list(_on_the_same_rows(folder, marks))
        spent = sum(look.could_adopt for look in earlier)
        number = 1 + (spent if planned and spent < planned else len(earlier))
        _write(entry, _Look(number, planned is None or number <= planned, marks))
    return number


def _on_the_same_rows(folder: Path, marks: Marks) -> Iterator[_Look]:
    for path in folder.glob("*.npz"):
        look = _read(path)
        kinds = [kind for kind in marks if kind in look.marks and len(marks[kind])]
        if any(np.isin(marks[kind], look.marks[kind]).mean() >= SAME_ROWS for kind in kinds):
            yield look


def _read(path: Path) -> _Look:
    try:
        with np.load(path, allow_pickle=False) as stored:
            require_format(int(stored["format"]), LEDGER_FORMAT, path)
            kinds = (name for name in stored.files if name.startswith(_MARKS))
            marks = {name.removeprefix(_MARKS): stored[name] for name in kinds}
            return _Look(int(stored["number"]), bool(stored["could_adopt"]), marks)
    except BandgateError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise BandgateError(
            f"{path}: this entry of the ledger of looks is damaged. Restore it, or delete it and "
            "count one look more than the verdict states."
        ) from None


def _write(path: Path, look: _Look) -> None:
    arrays = {_MARKS + kind: marks for kind, marks in look.marks.items()}
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        np.savez(
            file,
            allow_pickle=False,
            format=LEDGER_FORMAT,
            number=look.number,
            could_adopt=look.could_adopt,
            **arrays,
        )
    draft.replace(path)
