"""The model that a study with `history` ships, against tuned LightGBM on event tables.

    python -m benchmarks.history.coverage FOLDER RESULTS [--getml PYTHON] [--tables NAME ...]

FOLDER holds the Parquet files named in `tables.TABLES`. Each contender's test scores are kept in
RESULTS, so a stopped run resumes, and the report shows every window that is there. PYTHON is that
of an environment with getml, whose engine it starts and stops.

Intervals resample the test days, with the cut found anew in each resample.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd

import bandgate
from bandgate.metrics import Floats
from benchmarks.history import rivals
from benchmarks.history.tables import TABLES, WINDOWS, Events, Window, windows
from benchmarks.real_tables.coverage import OURS, Result, covered, interval
from benchmarks.real_tables.folds import VALIDATION

ALONE, HANDBOOK, GETML = RIVALS = ("rows alone", "Handbook", "getML")

# The blend is the challenger of nearly every default run. A study needs a baseline, but the rivals
# are scored here, so it gets one that costs nothing.
_ARMS = {
    "blend": {"learner": "blend"},
    "token": {"learner": "lightgbm", "with": {"rounds": 10}, "history": False},
}

Covered = dict[str, Floats]


def shipped(table: Events, frame: pd.DataFrame, window: Window, effort: dict[str, int]) -> Result:
    """`bandgate.run` with the window as its test, and its model's scores as a user gets them."""
    earlier, test = frame[window.earlier], frame[window.test]
    study = table.study(frame) | effort | {"test": test, "split": {"validation": VALIDATION}}
    study["as_of"] = str((test["time"].max() + table.delay).date())  # so every label is mature
    study |= {"arms": _ARMS, "gate": {"baselines": ["token"]}}
    with tempfile.TemporaryDirectory() as home:
        os.environ["BANDGATE_HOME"], started = home, time.process_time()
        result = bandgate.run(study, data=earlier, workers=1)
        seconds, verdict = time.process_time() - started, result.verdict
        if result.model is None or verdict.challenger is None:
            raise SystemExit(verdict.details())
        scores = result.model.score(test, history=earlier)["score"].to_numpy()
    used = "with" if verdict.arms[verdict.challenger].history else "without"
    return Result(scores, seconds, effort["trials"], f"{used} history")


def play(
    table: Events, frame: pd.DataFrame, every: list[Window], options: argparse.Namespace
) -> None:
    """Store the scores that RESULTS lacks."""
    folder, effort = (
        options.results / table.name,
        {"trials": options.trials, "seeds": options.seeds},
    )
    added: dict[str, Callable[[], pd.DataFrame]] = {
        ALONE: lambda: frame[[]],
        HANDBOOK: cache(lambda: rivals.handbook(table, frame)),
        GETML: cache(lambda: rivals.fastprop(table, frame, options.getml, folder / "getml.npy")),
    }
    for name in options.contenders:
        for window in every:
            path = folder / str(window.number) / f"{name}.npz"
            if path.exists() or (name == GETML and not options.getml):
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if name == OURS:
                result = shipped(table, frame, window, effort)
            else:
                rival = rivals.rival(table, frame, added[name](), window)
                result = Result(*rival.run(options.seconds, path.with_suffix(".journal")))
            np.savez(path, **asdict(result))
            print(f"{path}: {result.seconds:.0f} s, {result.trials} trials", flush=True)


def gather(
    table: Events, frame: pd.DataFrame, every: list[Window], folder: Path
) -> tuple[Covered, list[str]]:
    """The mean coverage of each contender that has every window, and what each cost."""
    paths = {
        name: [folder / table.name / str(each.number) / f"{name}.npz" for each in every]
        for name in (OURS, *RIVALS)
    }
    results = {
        n: [*map(Result.load, own)] for n, own in paths.items() if all(map(Path.exists, own))
    }
    found = []
    for at, window in enumerate(every):
        test = frame[window.test]
        days = pd.factorize(test["time"].dt.floor("D"))[0]
        scores = {name: own[at].scores for name, own in results.items()}
        found.append(
            covered(test[table.label].to_numpy() == 1, days, scores, table.budget, window.number)
        )
    costs = [
        f"{name}: {fmean(each.seconds for each in own):.0f} s, "
        + ", ".join(str(each.arm or each.trials) for each in own)
        for name, own in results.items()
    ]
    return {name: np.mean([each[name] for each in found], axis=0) for name in results}, costs


def report(tables: dict[Events, Covered]) -> None:
    """Each mean is over the tables that its rival has played."""
    print(f"\n| Table, budget | Coverage | {' | '.join(f'Over {name} (95%)' for name in RIVALS)} |")
    print("|---" * (2 + len(RIVALS)) + "|")
    ratios = {
        name: {table: own[OURS] / own[name] for table, own in tables.items() if name in own}
        for name in RIVALS
    }

    def row(title: str, ours: str, chosen: list[Events]) -> None:
        logs = [[np.log(own[each]) for each in chosen if each in own] for own in ratios.values()]
        cells = [interval(np.exp(np.mean(each, axis=0))) if each else "" for each in logs]
        print(f"| {title} | {ours} | {' | '.join(cells)} |")

    for table, own in tables.items():
        row(f"`{table.name}`, {100 * table.budget:g}%", f"{own[OURS][0]:.3f}", [table])
    row("Geometric mean", "", list(tables))
    row("Without the simulated table", "", [each for each in tables if not each.simulated])
    for table in tables:
        row(f"Without `{table.name}`", "", [each for each in tables if each != table])


def main() -> None:
    parser, names = argparse.ArgumentParser(description=__doc__), [each.name for each in TABLES]
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--getml", type=Path, metavar="PYTHON")
    parser.add_argument("--tables", nargs="+", choices=names, default=names)
    parser.add_argument("--contenders", nargs="*", choices=[OURS, *RIVALS], default=[OURS, *RIVALS])
    parser.add_argument("--windows", type=int, nargs="+", default=range(WINDOWS))
    parser.add_argument("--no-report", action="store_true", help="only store the scores")
    parser.add_argument("--trials", type=int, default=1, help="of each of bandgate's arms")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=10, help="of a rival's tuning, at least")
    options, found = parser.parse_args(), {}
    for table in (each for each in TABLES if each.name in options.tables):
        frame = table.read(options.folder)
        every = [each for each in windows(table, frame) if each.number in options.windows]
        play(table, frame, every, options)
        if options.no_report:
            continue
        own, costs = gather(table, frame, every, options.results)
        print(f"{table.name}. {'; '.join(costs)}", flush=True)
        if OURS in own:
            found[table] = own
    if found:
        report(found)


if __name__ == "__main__":
    main()
