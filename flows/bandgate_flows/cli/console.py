"""What the commands share: their list flags, their output and their exit codes."""

import codecs
import contextlib
import csv
import errno
import io
import json
import logging
import os
import re
import signal
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from bandgate.core.errors import BandgateError, Unfinished, is_disk_full
from bandgate.core.log import log
from bandgate.core.text import terminal_line, terminal_lines
from bandgate.core.urls import hide_credentials

if TYPE_CHECKING:
    from bandgate.gate.verdict import Verdict


class Exit(IntEnum):
    """The exit codes. A verdict's code bears its name."""

    OK = 0
    ADOPT = 0
    CRASH = 1
    BAD_INPUT = 2
    KEEP = 3
    INCONCLUSIVE = 4
    DATA_REJECTED = 5
    INTERRUPTED = 128 + signal.SIGINT


def guarded(command: Callable[[], int | None]) -> int:
    """Run a command with progress on stderr. Any error becomes a message and an exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        codecs.register_error("jsonescape", _json_escape)
        sys.stdout.reconfigure(errors="jsonescape")
    try:
        with _progress_on_stderr(), _ending_like_ctrl_c():
            return command() or Exit.OK
    except KeyboardInterrupt:
        return complain("Interrupted. Finished work is kept for the next run.", Exit.INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.CRASH
    except Exception as error:
        return complain(*explain(error))


def _json_escape(error: UnicodeError) -> tuple[str, int]:
    """Python's own escapes, such as \\xfc, would make the output of --json invalid."""
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


def explain(error: Exception) -> tuple[str, Exit]:
    """The message and the exit code for the error that is being handled.

    It may quote an argument, and a URL may have been given where none belongs.
    """
    message, code = _explained(error)
    return hide_credentials(message), code


def _explained(error: Exception) -> tuple[str, Exit]:
    if is_disk_full(error):
        return _disk_full(error), Exit.CRASH
    if isinstance(error, BandgateError):
        return f"error: {error}", Exit.BAD_INPUT
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        message = f"error: {error.filename}: the name is too long for a file. Give a shorter one."
        return message, Exit.BAD_INPUT
    if isinstance(error, Unfinished):
        return f"error: {error}", Exit.CRASH
    if isinstance(error, MemoryError):
        return "error: memory ran out. Give the process more, or use fewer --workers.", Exit.CRASH
    if isinstance(error, ModuleNotFoundError):
        return _missing_module(error), Exit.CRASH
    return f"crash: {type(error).__name__}: {error}{_save_trace()}", Exit.CRASH


def complain(message: str, code: Exit) -> int:
    """Print on stderr, and hand the code back."""
    print(terminal_lines(message), file=sys.stderr)
    return code


def announce(verdict: "Verdict", *, as_json: bool, details: bool, **places: object) -> int:
    """Print a verdict, then where to read more, and return its exit code."""
    code = Exit[verdict.verdict]
    if code is Exit.DATA_REJECTED:
        print(verdict.details() if details else verdict, file=sys.stderr)
    elif not as_json:
        print(verdict.details() if details else verdict)
    ending = [f"{name}: {place}" for name, place in {"Verdict": verdict.verdict, **places}.items()]
    print("", *map(terminal_line, ending), sep="\n", file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(verdict.to_json())
    return code


def stdout_kept_clear() -> contextlib.AbstractContextManager[object]:
    """Send what users' own learners print to stderr, so that stdout holds the result alone."""
    return contextlib.redirect_stdout(sys.stderr)


class _TerminalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return terminal_lines(super().format(record))


@contextlib.contextmanager
def _progress_on_stderr() -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_TerminalFormatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with warnings.catch_warnings():
            if not sys.warnoptions:
                warnings.simplefilter("ignore")
            yield
    finally:
        log.removeHandler(handler)


@contextlib.contextmanager
def _ending_like_ctrl_c() -> Iterator[None]:
    """Unwind on SIGTERM and on a closed terminal too, so that no server is left running."""
    ending = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [number for number in ending if signal.getsignal(number) is signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _disk_full(error: Exception) -> str:
    where = f" at {name}" if (name := getattr(error, "filename", None)) else ""
    return (
        f"error: the disk is full{where}. Free some space, for instance with `bandgate prune`, "
        "and run it again. Finished work is kept."
    )


def _missing_module(error: ModuleNotFoundError) -> str:
    package = (error.name or "").partition(".")[0]
    package = {"sklearn": "scikit-learn", "yaml": "pyyaml"}.get(package, package.replace("_", "-"))
    return f"error: this needs a package that is not installed. Run `pip install {package}`."


def _save_trace() -> str:
    try:
        with tempfile.NamedTemporaryFile(
            "w", prefix="bandgate-crash-", suffix=".log", delete=False, encoding="utf-8"
        ) as file:
            file.write(hide_credentials(traceback.format_exc()))
    except OSError:
        return ""
    return f"\nThe details are in {file.name}. Finished work is kept for the next run."


Repeated = Annotated[Sequence[str], Parameter(consume_multiple=False, allow_leading_hyphen=True)]

_LISTS = ("missing", "text")


def names(lists: Sequence[str]) -> list[str]:
    """Names from comma lists. One that holds a comma is put in double quotes, as in a CSV file."""
    rows = csv.reader((re.sub("[\r\n]", " ", text) for text in lists), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def pairs(settings: Sequence[str]) -> dict[str, object]:
    """The keys and values of --read. Those that take a list may be repeated."""
    found: dict[str, list[str]] = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise BandgateError(f"--read {setting}: write it as KEY=VALUE, such as decimal=,")
        found.setdefault(key, []).append(value)
    return {key: values if key in _LISTS else values[-1] for key, values in found.items()}
