"""Three arms on real tables: is the band loss ever worse than cross-entropy?

    python -m benchmarks.real_tables FOLDER

FOLDER holds the Parquet files named in `TABLES`. Each table is cut into five parts, by group where
it has groups. In turn, one part is the test and the next is the validation, so every row is tested
once. Arms keep their default settings. The interval is a bootstrap over test rows (or groups) of
the mean lift, with the cut found anew in each resample; it leaves out the variation between seeds.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate import coverage
from bandgate.data.encoding import Encoding
from bandgate.learn import arms
from bandgate.learn.contract import Sample, TrainingData
from bandgate.learn.record import TrainingRecord
from bandgate.study import Arm

ARMS = {
    "ce": Arm(loss="cross-entropy"),
    "pauc": Arm(loss="pauc"),
    "lightgbm": Arm(learner="lightgbm"),
}
_PARTS = 5
_RESAMPLES = 100


@dataclass(frozen=True, slots=True)
class Table:
    """A file's name without its suffix, and its columns that are not features."""

    name: str
    label: str
    budget: float
    group: str | None = None
    exclude: tuple[str, ...] = ()


TABLES = (
    Table("hospital_mortality", "died", 0.01, "patient_nbr", ("encounter_id",)),
    Table("sales_reports", "known_fraud", 0.005, "ID", ("Insp",)),
    Table("give_me_some_credit", "SeriousDlqin2yrs", 0.05),
    Table("vehicle_claims", "FraudFound_P", 0.05, None, ("PolicyNumber", "Year", "accident_month")),
    Table("polish_bankruptcy", "class", 0.05),
    Table("mammography", "y", 0.02),
    Table("forest_cover", "y", 0.01),
)


@dataclass(frozen=True, slots=True)
class Fit:
    """One arm's scores for one test part."""

    scores: NDArray[np.floating]
    seconds: float
    problems: int


@dataclass(frozen=True, slots=True)
class Fold:
    """One test part, and each arm's fit."""

    labels: NDArray[np.bool_]
    groups: NDArray[np.int64]
    fits: dict[str, Fit]


def folds(table: Table, folder: Path) -> Iterator[Fold]:
    """Fit each arm once for each test part."""
    frame = pd.read_parquet(folder / f"{table.name}.parquet").drop(columns=list(table.exclude))
    labels = frame.pop(table.label).to_numpy() == 1
    groups = pd.factorize(frame.pop(table.group))[0] if table.group else np.arange(len(frame))
    parts = np.random.default_rng(0).integers(_PARTS, size=groups.max() + 1)[groups]
    for part in range(_PARTS):
        test, validation = parts == part, parts == (part + 1) % _PARTS
        train = ~test & ~validation
        encoding = Encoding.fit(frame[train])
        features = encoding.transform(frame)
        samples = (
            Sample(features[train], labels[train]),
            Sample(features[validation], labels[validation]),
        )
        data = TrainingData(*samples, encoding.categories, table.budget)
        fits = {name: _fit(ARMS[name], data, features[test], part) for name in ARMS}
        yield Fold(labels[test], pd.factorize(groups[test])[0], fits)


def _fit(arm: Arm, data: TrainingData, test: NDArray[np.float32], seed: int) -> Fit:
    learner = arms.build(arm, arms.trials(arm, 1, seed)[0])
    with tempfile.TemporaryDirectory() as name:
        started = time.process_time()
        learner.fit(data, seed=seed, out=Path(name))
        seconds = time.process_time() - started
        record = TrainingRecord.load(Path(name))
        assert record is not None
        return Fit(learner.load(Path(name))(test), seconds, len(record.problems))


def _lifts(fold: Fold, budget: float, rng: np.random.Generator) -> list[float]:
    """The lift of pauc over ce in each resample. Bayesian weights keep every positive in it."""
    lifts = []
    for _ in range(_RESAMPLES):
        weights = rng.exponential(size=fold.groups.max() + 1)[fold.groups]
        ce, pauc = (
            coverage(fold.labels, fold.fits[name].scores, budget, weights=weights)
            for name in ("ce", "pauc")
        )
        lifts.append(pauc - ce)
    return lifts


def _row(table: Table, done: list[Fold]) -> str:
    covered = {
        name: fmean(coverage(fold.labels, fold.fits[name].scores, table.budget) for fold in done)
        for name in ARMS
    }
    cells = [
        f"{covered[name]:.3f} ({fmean(fold.fits[name].seconds for fold in done):.1f} s)"
        for name in ARMS
    ]
    rng = np.random.default_rng(0)
    margin = 1.96 * np.mean([_lifts(fold, table.budget, rng) for fold in done], axis=0).std()
    lift = f"{covered['pauc'] - covered['ce']:+.3f} ± {margin:.3f}"
    problems = sum(fit.problems for fold in done for fit in fold.fits.values())
    return (
        f"| `{table.name}` | {100 * table.budget:g}% | {' | '.join(cells)} | {lift} | {problems} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    print(f"| Table | Budget | {' | '.join(ARMS)} | pauc - ce, 95% | Problems |")
    print("|---" * (len(ARMS) + 4) + "|")
    for table in TABLES:
        print(_row(table, list(folds(table, options.folder))), flush=True)


if __name__ == "__main__":
    main()
