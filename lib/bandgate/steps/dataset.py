"""A prepared dataset in the cache, as the later stages read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from bandgate.core.checks import Check
from bandgate.core.rows import Rows
from bandgate.data.dataset import WHOLE_TABLE, Split
from bandgate.data.encoding import Encoding
from bandgate.data.hashing import Hashes
from bandgate.metrics import Floats
from bandgate.state.store import Ref, Store

ENCODING, TARGET, TARGET_CLUSTERS = "encoding.json", "target.npy", "target-clusters.npy"
REFIT = -1
_CHECKS = TypeAdapter(list[Check])


@dataclass(frozen=True, slots=True)
class StoredFold:
    """One fold's encoded splits: the folder `number` of the cache entry `ref`.

    Folds count from 1. One split, or else the search's rows, is 0, and a refit's rows are `REFIT`.

    `weighing` holds the importance weights of a study with a `target`. `resplit` holds other
    training and validation rows, for the final fits.
    """

    store: Store
    ref: Ref
    number: int
    weighing: Ref | None = None
    resplit: Ref | None = None

    @property
    def content(self) -> list[object]:
        """What a stage that reads this fold depends on."""
        refs = (self.ref, self.weighing, self.resplit)
        return [self.number, *(ref.content for ref in refs if ref)]

    @property
    def encoding_file(self) -> Path:
        return self._folder / ENCODING

    def encoding(self) -> Encoding:
        return Encoding.load(self.encoding_file)

    def split(self, name: str) -> Split:
        """Held-out rows come weighted towards the target. Each arm may weigh the training rows."""
        folder = self.store.path(self.resplit) if self.resplit and name != "test" else self._folder
        split = Split.load(folder / name)
        if name == "train" or (importance := self.importance(name)) is None:
            return split
        weights, of_positives = split.rows.weights, split.rows.positive_weights
        weighted = replace(
            split.rows,
            weights=importance if weights is None else importance * weights,
            positive_weights=None if of_positives is None else importance * of_positives,
        )
        return replace(split, rows=weighted)

    def before_test(self) -> list[Split]:
        """The training and the validation rows, which are all that its models learn from."""
        return [self.split("train"), self.split("validation")]

    def target(self) -> NDArray[np.float32] | None:
        return _array(self._folder / TARGET)

    def target_clusters(self) -> NDArray[np.intp] | None:
        return _array(self._folder / TARGET_CLUSTERS)

    def importance(self, name: str) -> NDArray[np.float64] | None:
        return np.load(self.store.path(self.weighing) / f"{name}.npy") if self.weighing else None

    @property
    def _folder(self) -> Path:
        return self.store.path(self.ref) / str(self.number)


@dataclass(frozen=True, slots=True)
class BaselineScores:
    """The scores of a model in use, which plays no part in any fit.

    `folder` holds an array for "test", and for "validation" unless the model may have learnt from
    those rows. Each has a place for every row of its file, with NaN for a row that is not to be
    judged. `threshold` is the one that the model serves, and `version` its version in the registry.
    An incumbent that is a logged model has a `source` instead.
    """

    name: str
    folder: Path
    threshold: float | None = None
    version: int | None = None
    is_anchor: bool = False
    source: str | None = None

    def test(self, fold: StoredFold) -> Floats:
        return np.load(self.folder / "test.npy")[fold.split("test").file_rows]

    def validation(self, fold: StoredFold) -> Floats | None:
        path = self.folder / "validation.npy"
        return np.load(path)[fold.split("validation").file_rows] if path.exists() else None


@dataclass(frozen=True, slots=True)
class StoredDataset:
    """The `search`'s rows, the tested `folds`, oldest first, and the models in use.

    One split is the search's rows and the only fold at once. `refit` holds a refit's rows.
    """

    search: StoredFold
    folds: tuple[StoredFold, ...]
    refit: StoredFold | None = None
    baselines: tuple[BaselineScores, ...] = ()

    @property
    def store(self) -> Store:
        return self.search.store

    @property
    def has_folds(self) -> bool:
        """Whether the study has `folds`, however many of them are left to judge."""
        return self.search.number != self.folds[0].number

    def unseen(self, fold: StoredFold) -> NDArray[np.intp] | None:
        """The positions of its test rows that no model in use has seen, unless that is all."""
        seen = np.logical_or.reduce([np.isnan(live.test(fold)) for live in self.baselines])
        return np.flatnonzero(~seen) if seen.any() else None

    def judged(self, fold: StoredFold, values: NDArray[Any]) -> NDArray[Any]:
        """Of values for its test rows, along the last axis, those of the rows that are judged."""
        return values if (unseen := self.unseen(fold)) is None else values[..., unseen]

    def fold_rows(self, fold: StoredFold) -> Rows:
        """Its test rows that are judged."""
        rows, unseen = fold.split("test").rows, self.unseen(fold)
        return rows if unseen is None else rows.take(unseen)

    def test_rows(self) -> Rows:
        """The rows that are judged, fold by fold."""
        if not self.has_folds:
            return self.fold_rows(self.search)
        pooled = self.search.split("test")
        judged = [self.judged(fold, fold.split("test").file_rows) for fold in self.folds]
        return pooled.rows.take(np.searchsorted(pooled.file_rows, np.concatenate(judged)))

    def without_seen_folds(self) -> Self:
        """Without the folds in which the models in use leave no two classes, unless all are so."""
        left = [f for f in self.folds if 0 < (rows := self.fold_rows(f)).positives < len(rows)]
        return replace(self, folds=tuple(left) or self.folds)

    def test_fingerprints(self) -> dict[str, Hashes]:
        """Those of the positives that are judged. Rows left out are no fresh evidence."""
        found: dict[str, list[Hashes]] = {}
        for fold in self.folds:
            test, unseen = fold.split("test"), self.unseen(fold)
            positives = np.flatnonzero(test.rows.labels)
            kept = slice(None) if unseen is None else np.isin(positives, unseen)
            for kind, hashes in test.fingerprints.items():
                whole = kind.startswith(WHOLE_TABLE)
                found[kind] = [hashes] if whole else [*found.get(kind, []), hashes[kept]]
        return {kind: np.concatenate(parts) for kind, parts in found.items()}


def write_checks(directory: Path, checks: Sequence[Check]) -> None:
    """Keep a stage's checks in its cache entry."""
    (directory / "checks.json").write_bytes(_CHECKS.dump_json(list(checks)))


def read_checks(store: Store, ref: Ref | None) -> list[Check]:
    """The checks that a stage kept. A stage that did not run has none."""
    return _CHECKS.validate_json((store.path(ref) / "checks.json").read_bytes()) if ref else []


def _array(path: Path) -> NDArray[Any] | None:
    return np.load(path, mmap_mode="r") if path.exists() else None
