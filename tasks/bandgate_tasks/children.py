"""Child processes that cannot outlive their parent, even when it is killed outright.

A child reads its standard input, which closes when the parent ends. It has a session of its own, so
Ctrl-C reaches only the parent, which can then record the interruption before it stops the child.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import BinaryIO, NoReturn

_GRACE = 2  # seconds


class Forked:
    """A copy of this process that runs `main`, with pipes to and from it as `start` gives them.

    Only on Linux is that safe, and only while this process has a single thread.
    """

    def __init__(self, main: Callable[[], object], siblings: Sequence["Child"]) -> None:
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")

        def run() -> None:
            os.setsid()
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            for child in (self, *siblings):  # or its input would stay open without the parent
                assert child.stdin and child.stdout
                child.stdin.close()
                child.stdout.close()
            for pipe, standard in ((its_input, 0), (its_output, 1)):
                os.dup2(pipe, standard)
                os.close(pipe)
            main()

        self._process = multiprocessing.get_context("fork").Process(target=run)
        self._process.start()
        os.close(its_input)
        os.close(its_output)

    @property
    def returncode(self) -> int | None:
        return self._process.exitcode

    def wait(self, timeout: float | None = None) -> None:
        self._process.join(timeout)
        if timeout and self.returncode is None:
            raise subprocess.TimeoutExpired(self._process.name, timeout)

    def kill(self) -> None:
        self._process.kill()


Child = subprocess.Popen[bytes] | Forked


def start(module: str, *arguments: str, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Run a module, with pipes to and from it."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],  # -P: no file of the user's shadows ours
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | dict(env),
        start_new_session=True,
    )


def stop(child: Child) -> None:
    """End a child, whatever it is doing."""
    assert child.stdin and child.stdout
    with suppress(OSError):
        child.stdin.close()
    try:
        child.wait(_GRACE)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
    child.stdout.close()


def terminate_with_descendants(child: subprocess.Popen[bytes]) -> None:
    """Ask a child that leads a session to end, and all that it started."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGTERM)
        return
    import psutil  # Windows has no process groups

    with suppress(psutil.NoSuchProcess):
        for each in psutil.Process(child.pid).children(recursive=True):
            each.terminate()
    child.terminate()


def pipes_to_parent() -> tuple[BinaryIO, BinaryIO]:
    """In the child: its input and output, moved to where no other code can touch them."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes


def leave() -> NoReturn:
    """In the child: end at once, with any processes of its own."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError):
            os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)
