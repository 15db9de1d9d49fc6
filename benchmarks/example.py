"""The flight example through the real command: time per stage and peak memory.

    python -m benchmarks.example

It runs twice in a new home, so the second run reuses every fit. Run it on an idle machine.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import psutil

COMMAND = str(Path(sys.executable).with_name("bandgate"))
LIMIT_SECONDS, LIMIT_BYTES = 240, 3e9

FIRST_STAGE = "Imports, reading the study"
STAGE_FROM_LINE = {
    "Starting Prefect": "Starting Prefect and MLflow",
    "Validating": "Validation",
    "Splitting": "Splitting, encoding, pool checks",
    "Checking the threshold": "Warm-up and stability",
    "Searching": "Search trials",
    "Validation chose": "Fresh-seed fits",
    "Scoring the test": "Test scores, PU-AUC, gate",
    "Writing the report": "Report, MLflow artifacts, exit",
}


@dataclass(frozen=True, slots=True)
class Timing:
    """Wall seconds by stage, and the most memory that all of a run's processes held together."""

    stages: dict[str, float]
    peak_bytes: int
    verdict: str


def time_run(folder: Path) -> Timing:
    """Run the study in `folder`. A stage lasts from its line of progress to the next stage's."""
    servers = ("PREFECT_API_URL", "MLFLOW_TRACKING_URI", "BANDGATE_HOME")
    environment = {key: value for key, value in os.environ.items() if key not in servers}
    stages: dict[str, float] = defaultdict(float)
    stage, since, verdict, memory = FIRST_STAGE, time.perf_counter(), "", [0]
    with subprocess.Popen(
        [COMMAND, "run", "study.yaml"],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as run:
        threading.Thread(target=_watch_memory, args=(run, memory), daemon=True).start()
        for line in run.stdout or ():
            if line.startswith("Verdict: "):
                verdict = line.split()[-1]
            for start, following in STAGE_FROM_LINE.items():
                if line.startswith(start):
                    now = time.perf_counter()
                    stages[stage] += now - since
                    stage, since = following, now
    stages[stage] += time.perf_counter() - since
    if not verdict:
        raise SystemExit(f"The run ended with code {run.returncode} and no verdict.")
    return Timing(stages, max(memory), verdict)


def _watch_memory(run: subprocess.Popen[str], samples: list[int]) -> None:
    while run.poll() is None:
        try:
            parent = psutil.Process(run.pid)
            family = [parent, *parent.children(recursive=True)]
            samples.append(sum(process.memory_info().rss for process in family))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.2)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([COMMAND, "init", folder], check=True, capture_output=True)
        runs = [time_run(Path(folder)) for _ in range(2)]
    first = runs[0]
    rows = {stage: [f"{run.stages[stage]:.1f} s" for run in runs] for stage in first.stages}
    rows["**In all**"] = [f"{sum(run.stages.values()):.0f} s" for run in runs]
    rows["Share of 4 minutes"] = [f"{sum(run.stages.values()) / LIMIT_SECONDS:.2f}" for run in runs]
    rows["Peak memory"] = [f"{run.peak_bytes / 1e9:.2f} GB" for run in runs]
    rows["Share of 3 GB"] = [f"{run.peak_bytes / LIMIT_BYTES:.2f}" for run in runs]
    rows["Verdict"] = [run.verdict for run in runs]
    print("| Stage | First run | Unchanged rerun |\n|---|--:|--:|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
