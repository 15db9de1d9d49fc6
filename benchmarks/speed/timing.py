"""Timing a real command by stage, with the CPU time and memory of its processes. It needs Linux."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bandgate_tasks.environment import NO_TELEMETRY

COMMAND = str(Path(sys.executable).with_name("bandgate"))

FIRST_STAGE = "Start-up"
STAGE_FROM_LINE = {
    "Validating": "Validation",
    "Splitting": "Splitting, encoding, leak and pool checks",
    "Checking the threshold": "Warm-up and stability",
    "Searching": "Search trials",
    "Validation chose": "Fresh-seed fits",
    "Scoring the test": "Test scores, gate, PU-AUC",
    "Writing the report": "Report, record, exit",
}
FITTING_AND_GATING = tuple(STAGE_FROM_LINE.values())[2:-1]

_SETTINGS = ("PREFECT_", "MLFLOW_", "BANDGATE_")


@dataclass(frozen=True, slots=True)
class Timing:
    """Wall seconds and peak bytes by stage. A page that processes share counts once.

    `cpu_seconds` are those of the command and of every process that it started.
    """

    stages: dict[str, float]
    peaks: dict[str, int]
    trained: int
    ending: str
    cpu_seconds: float

    @property
    def seconds(self) -> float:
        return sum(self.stages.values())

    @property
    def peak_bytes(self) -> int:
        return max(self.peaks.values())


def plain_environment() -> dict[str, str]:
    """This process's environment, without the settings of bandgate and its services."""
    return {key: value for key, value in os.environ.items() if not key.startswith(_SETTINGS)}


def time_run(
    folder: Path, flags: Sequence[str] = (), settings: Mapping[str, str] | None = None
) -> Timing:
    """Run the study in `folder`."""
    return time_command([COMMAND, "run", "study.yaml", *flags], folder, settings)


def time_command(
    command: Sequence[str], folder: Path, settings: Mapping[str, str] | None = None
) -> Timing:
    """Run a command in `folder`. A stage lasts from its line of progress to the next stage's."""
    stages: dict[str, float] = defaultdict(float)
    peaks: dict[str, int] = defaultdict(int)
    stage, since, trained, verdict = [FIRST_STAGE], time.perf_counter(), 0, ""
    before = _cpu_of_children()
    with subprocess.Popen(
        command,
        cwd=folder,
        env=plain_environment() | dict(settings or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as run:
        threading.Thread(target=_watch_memory, args=(run, stage, peaks), daemon=True).start()
        for line in run.stdout or ():
            trained += line.startswith("[") and "(reused)" not in line
            if line.startswith("Verdict: "):
                verdict = line.split()[-1]
            for start, following in STAGE_FROM_LINE.items():
                if line.startswith(start):
                    now = time.perf_counter()
                    stages[stage[0]] += now - since
                    stage[0], since = following, now
    stages[stage[0]] += time.perf_counter() - since
    ending = verdict or f"exit code {run.returncode}"
    return Timing(stages, peaks, trained, ending, _cpu_of_children() - before)


def _cpu_of_children() -> float:
    """Of those that have ended, with their own. A command waits for all that it starts."""
    times = os.times()
    return times.children_user + times.children_system


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def prefect_server() -> Iterator[dict[str, str]]:
    """The settings that name a new Prefect server."""
    port = free_port()
    command = [Path(COMMAND).with_name("prefect"), "server", "start", "--port", str(port)]
    with tempfile.TemporaryDirectory() as home:
        settings = plain_environment() | NO_TELEMETRY | {"PREFECT_HOME": home}
        with subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None and not _listens(port):
                    time.sleep(0.5)
                yield {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
            finally:
                server.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def print_table(columns: Sequence[str], rows: Mapping[str, Sequence[object]]) -> None:
    """A Markdown table with a name before each row."""
    print(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(map(str, cells))} |")


def _watch_memory(run: subprocess.Popen[str], stage: list[str], peaks: dict[str, int]) -> None:
    while run.poll() is None:
        with suppress(psutil.Error):
            parent = psutil.Process(run.pid)
            family = [parent, *parent.children(recursive=True)]
            held = sum(process.memory_full_info().pss for process in family)
            peaks[stage[0]] = max(peaks[stage[0]], held)
        time.sleep(0.25)
