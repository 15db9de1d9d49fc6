"""Running the installed command in a process of its own, and seeing what it leaves."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("bandgate"))
OUR_WORDS = ("Validat", "Split", "Checking", "Searching", "[", "Scoring", "Writing")
AS_IN_A_TERMINAL = {
    "start_new_session": True,
    "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `&` would ignore it
}


def without_prefect():
    kept = {key: value for key, value in os.environ.items() if "PREFECT" not in key}
    return kept | {"PREFECT_PROFILES_PATH": os.devnull}


def processes_in(folder):
    """Those that work in the folder, or were given a path in it."""
    others = (p for p in psutil.process_iter(["cwd", "cmdline"]) if p.pid != os.getpid())
    return [
        each.info["cmdline"]
        for each in others
        if each.info["cwd"] == str(folder) or f"{folder}/" in " ".join(each.info["cmdline"] or ())
    ]


@contextmanager
def started(*arguments, env=None):
    """The command, as the leader of a process group, able to import the tests' learners."""
    modules = [os.environ.get("PYTHONPATH"), str(ROOT)]
    with subprocess.Popen(
        [COMMAND, *map(str, arguments)],
        env={**(env or os.environ), "PYTHONPATH": os.pathsep.join(filter(None, modules))},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **AS_IN_A_TERMINAL,
    ) as command:
        try:
            yield command
        finally:
            command.kill()
