"""What loading a model costs, and scoring one row against LightGBM's own `predict_proba`.

    python -m benchmarks.speed.serving [--released OTHER/bin/python] [--tables FOLDER] [--keep DIR]

The models that are loaded are release 0.1.0's, so that another installation can load them too. The
rows are scored by a default blend of the flights, or also of two wide tables in FOLDER. LightGBM
has its default 100 trees and one thread. `--keep` holds the fitted models for the next time.
"""

import argparse
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
import yaml
from lightgbm import LGBMClassifier

import bandgate
from bandgate.init.example import write_example
from benchmarks.real_tables.folds import TABLES, Table
from benchmarks.speed.timing import print_table

RELEASE = Path(__file__).parents[2] / "tests" / "fixtures" / "release-0.1.0"
MODELS = ("network", "blend", "surrogate")
WIDE = ("polish_bankruptcy", "hospital_readmission")
ONLY_THE_BLEND = {
    "arms": {"blend": {"learner": "blend"}, "ce": {"loss": "cross-entropy"}},
    "trials": 1,
    "seeds": 1,
}
_LOAD_AND_SCORE = """
import json, sys, time
from pathlib import Path
import pandas as pd
from bandgate.serving import Model
scores = Model.load(Path(sys.argv[1])).score(pd.read_parquet(sys.argv[2]))["score"].tolist()
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
heavy = sorted({"torch", "prefect", "mlflow"} & set(sys.modules))
print(json.dumps([time.process_time(), int(peak.split()[1]) / 1024, heavy, scores]))
"""
_LOADS, _ROWS, _ROUNDS, _SLOW_ROWS = 3, 200, 5, 5


def loaded(python: str, model: Path) -> dict[str, Any]:
    """A new process that loads the model and scores twelve rows: the quickest of a few."""
    runs = []
    for _ in range(_LOADS):
        started = time.perf_counter()
        command = [python, "-c", _LOAD_AND_SCORE, model, RELEASE / "new-rows.parquet"]
        found = json.loads(subprocess.check_output(command, cwd=model))
        runs.append([*found, time.perf_counter() - started])
    return dict(zip(("cpu", "peak", "heavy", "scores", "wall"), min(runs), strict=True))


def print_loading(released: str | None, scratch: Path) -> None:
    with tarfile.open(RELEASE / "models.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    rows = {}
    for name in MODELS:
        runs = [loaded(python, scratch / name) for python in (sys.executable, released) if python]
        now, then = runs[0], runs[-1]
        gap = max(abs(a - b) for a, b in zip(now["scores"], then["scores"], strict=True))
        rows[name] = [
            *(" / ".join(f"{run[key]:.2f}" for run in runs) for key in ("cpu", "wall")),
            f"{now['cpu'] / then['cpu']:.2f}",
            " / ".join(f"{run['peak']:.0f}" for run in runs),
            " / ".join(", ".join(run["heavy"]) or "none" for run in runs),
            f"{gap:.0e}",
        ]
    print_table(["CPU s", "Wall s", "CPU ratio", "Peak MB", "Imports", "Largest difference"], rows)


def fitted(study: dict[str, Any], frame: pd.DataFrame, out: Path) -> bandgate.Model:
    if not (out / "model").exists():
        bandgate.run(study | ONLY_THE_BLEND, frame, out=out, workers=1)
    model = bandgate.load(out)
    assert model.card.arm.learner == "blend"
    return model


def milliseconds(calls: dict[str, Sequence[Callable[[], object]]]) -> dict[str, float]:
    """The mean CPU time of each kind's calls, in the median of several interleaved rounds."""
    rounds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, each in calls.items():
            started = time.process_time()
            for call in each:
                call()
            rounds[name].append(1000 * (time.process_time() - started) / len(each))
    return {name: median(times) for name, times in rounds.items()}


def one_row(table: Table, frame: pd.DataFrame, out: Path) -> list[str]:
    """The rows are a random sample of the table, whether or not their values are plain."""
    roles = {key: getattr(table, key) for key in ("name", "label", "budget", "group", "time")}
    model = fitted(roles, frame, out)
    features = frame[list(model.encoding.names)]
    texts = [name for name in features if not pd.api.types.is_numeric_dtype(features[name])]
    named = features.astype(dict.fromkeys(texts, "category"))
    coded = named.assign(**{name: named[name].cat.codes for name in texts}).to_numpy(float)
    on_frame, on_array = (LGBMClassifier(n_jobs=1, verbosity=-1) for _ in range(2))
    on_frame.fit(named, frame[table.label])
    on_array.fit(coded, frame[table.label])
    at = features.reset_index(drop=True).sample(_ROWS, random_state=0).index
    dicts = features.iloc[at].to_dict("records")
    times = milliseconds(
        {
            "dict": [partial(model.score, row) for row in dicts],
            "frame": [partial(on_frame.predict_proba, named.iloc[[row]]) for row in at],
            "array": [partial(on_array.predict_proba, coded[[row]]) for row in at],
            "own frame": [partial(model.score, named.iloc[[row]]) for row in at],
            "reader": [partial(model.score, row, read={}) for row in dicts[:_SLOW_ROWS]],
        }
    )
    ratios = (f"{times['dict'] / times[name]:.2f}" for name in ("frame", "array"))
    return [str(features.shape[1]), *(f"{each:.2f}" for each in times.values()), *ratios]


def print_with_history(scratch: Path, out: Path) -> None:
    study = yaml.safe_load(write_example(scratch / "example").read_text(encoding="utf-8"))
    frame = pd.read_parquet(scratch / "example" / study.pop("data"))
    model, row = fitted(study, frame, out), frame.iloc[-1].to_dict()
    earlier = frame[frame["time_hour"] < row["time_hour"]]
    [taken] = milliseconds({"": [partial(model.score, row, history=earlier)]}).values()
    print(f"\nThe example's model, with a history of {len(earlier):,} rows: {taken:,.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", metavar="PYTHON")
    parser.add_argument("--tables", type=Path, metavar="FOLDER")
    parser.add_argument("--keep", type=Path, metavar="DIR")
    parser.add_argument("--only", nargs="+", choices=("loading", "row", "history"))
    options = parser.parse_args()
    parts = options.only or ("loading", "row", "history")
    warnings.simplefilter("ignore", bandgate.ColumnWarning)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["BANDGATE_HOME"], models = str(scratch / "home"), options.keep or scratch
        if "loading" in parts:
            print_loading(options.released, scratch)
        if "row" in parts:
            names = ("flights", *(WIDE if options.tables else ()))
            rows = {
                table.name: one_row(table, table.read(options.tables), models / table.name)
                for table in TABLES
                if table.name in names
            }
            times = [
                "A dict, ms",
                "LightGBM, DataFrame",
                "LightGBM, NumPy",
                "A DataFrame",
                "As a file",
            ]
            print()
            print_table(["Columns", *times, "Of the DataFrame's", "Of NumPy's"], rows)
        if "history" in parts:
            print_with_history(scratch, models / "example")


if __name__ == "__main__":
    main()
