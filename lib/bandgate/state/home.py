"""Where bandgate keeps its state, and which of its runs are alive."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from bandgate.core.errors import BandgateError


def home() -> Path:
    """`BANDGATE_HOME`, or `.bandgate` under the working directory. It is made if missing."""
    path = Path(os.environ.get("BANDGATE_HOME") or ".bandgate").expanduser().resolve()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BandgateError(
            f"{path}: cannot keep state here ({error.strerror}). Set BANDGATE_HOME to a folder "
            "that you can write to."
        ) from None
    return path


@dataclass(frozen=True, slots=True)
class Lease:
    """A run's claim to be under way. It stays until someone has closed the run's records."""

    home: Path
    run: str

    @contextmanager
    def held(self, study: str) -> Iterator[None]:
        """Count this run of `study` as alive during the block."""
        _folder(self.home).mkdir(exist_ok=True)
        with self._lock():
            self._file.write_text(study, "utf-8")
            yield

    def end(self) -> None:
        """Forget the run."""
        for path in (self._file, Path(self._lock().lock_file)):
            with suppress(OSError):
                path.unlink()

    def is_alive(self) -> bool:
        try:
            with self._lock(timeout=0):
                return False
        except Timeout:
            return True

    def study(self) -> str | None:
        try:
            return self._file.read_text("utf-8", "replace")
        except FileNotFoundError:
            return None

    def started(self) -> float:
        try:
            return self._file.stat().st_mtime
        except FileNotFoundError:
            return time.time()

    @property
    def _file(self) -> Path:
        return _folder(self.home) / f"{self.run}.run"

    def _lock(self, timeout: float = -1) -> FileLock:
        return FileLock(self._file.with_suffix(".lock"), timeout)


@contextmanager
def leased(home: Path, study: str, run: str) -> Iterator[Lease]:
    """Count a run of `study` as alive.

    Unless the block ends well, the lease stays, so that a later run sees to its records.
    """
    lease = Lease(home, run)
    with lease.held(study):
        yield lease
        lease.end()


def abandoned(home: Path) -> list[Lease]:
    """The runs that died, or could not close their records."""
    return [lease for lease in _leases(home) if not lease.is_alive() and lease.study()]


def busy_since(home: Path) -> float:
    """When the oldest live run started, or else now."""
    return min([time.time(), *(lease.started() for lease in _leases(home) if lease.is_alive())])


def _leases(home: Path) -> list[Lease]:
    return [Lease(home, path.stem) for path in _folder(home).glob("*.run")]


def _folder(home: Path) -> Path:
    return home / "running"
