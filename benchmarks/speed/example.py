"""The flight example through the real command: time per stage, overhead and peak memory.

    python -m benchmarks.speed.example [--keep DIR]

It runs in a new home, again from scratch in that warm home, again unchanged, and then against a
Prefect server. Run it on an idle machine.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from benchmarks.speed.timing import (
    COMMAND,
    FITTING_AND_GATING,
    Timing,
    free_port,
    prefect_server,
    print_table,
    time_run,
)

LIMIT_SECONDS, LIMIT_BYTES = 240, 3e9
OVERHEAD_LIMIT = {"No server": 45, "With a Prefect server": 25}
DOWN_LIMIT = 10


def overhead(fresh: Timing, rerun: Timing) -> float:
    """The other stages of a full run, plus all that a rerun spends where a full run fits and gates.

    The second part holds the bookkeeping for each fit. It holds the gate too, so this errs high.
    """
    return sum(
        (rerun if stage in FITTING_AND_GATING else fresh).stages[stage] for stage in fresh.stages
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the first run's files")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([COMMAND, "init", folder], check=True, capture_output=True)
        runs = {
            "New home": time_run(folder, ["--out", str(keep.resolve())] if keep else []),
            "Warm home, `--fresh`": time_run(folder, ["--fresh"]),
            "Unchanged rerun": time_run(folder),
        }
        with prefect_server() as server:
            runs["Server, `--fresh`"] = time_run(folder, ["--fresh"], server)
            runs["Server, rerun"] = time_run(folder, [], server)
        down = time_run(folder, [], {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port()}"})

    first, *warm = each = list(runs.values())
    rows = {stage: [f"{run.stages[stage]:.1f} s" for run in each] for stage in first.stages}
    rows["**In all**"] = [f"{run.seconds:.0f} s" for run in each]
    rows["Share of 4 minutes"] = [f"{run.seconds / LIMIT_SECONDS:.2f}" for run in each]
    rows["Peak memory"] = [f"{run.peak_bytes / 1e9:.2f} GB" for run in each]
    rows["Share of 3 GB"] = [f"{run.peak_bytes / LIMIT_BYTES:.2f}" for run in each]
    rows["Models trained"] = [str(run.trained) for run in each]
    rows["Verdict"] = [run.ending for run in each]
    print_table(list(runs), rows)
    print()
    for (how, limit), pair in zip(OVERHEAD_LIMIT.items(), (warm[:2], warm[2:]), strict=True):
        seconds = overhead(*pair)
        print(f"{how}: {seconds:.1f} s of overhead, {seconds / limit:.2f} of {limit} s.")
    share = down.seconds / DOWN_LIMIT
    print(f"MLflow down: {down.ending} after {down.seconds:.1f} s, {share:.2f} of {DOWN_LIMIT} s.")


if __name__ == "__main__":
    main()
