"""How many fits run at once, and on what."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bandgate.core.errors import BandgateError, listing
from bandgate.learn.contract import CPU, DEVICES

_MEMORY_PER_WORKER = 1_000_000_000  # bytes
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For cgroups v2 and v1: the controller, its limit and usage, and the usage that can be reclaimed.
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


@dataclass(frozen=True, slots=True)
class Parallelism:
    """A Dask scheduler's address, or else the number of fits at once on this machine.

    `device` is where networks train.
    """

    workers: int
    dask: str | None
    device: str

    @classmethod
    def of(cls, workers: int | None, dask: str | None, device: str | None = None) -> Self:
        """A flag comes before `BANDGATE_WORKERS`, `BANDGATE_DASK` and `BANDGATE_DEVICE`."""
        if workers is not None and dask:
            raise BandgateError("--dask uses the cluster's workers. Leave out --workers.")
        if workers is not None:
            return cls(_count("--workers", str(workers)), None, _device(device, here=True))
        given = os.environ.get("BANDGATE_WORKERS")
        count = _count("BANDGATE_WORKERS", given) if given else _default_workers()
        dask = dask or os.environ.get("BANDGATE_DASK") or None
        return cls(count, dask, _device(device, here=not dask))

    def can_fork(self) -> bool:
        """Whether there are local workers, and they can safely be copies of this process now.

        A copy inherits other threads' locks, and cannot use CUDA once this process has found it.
        """
        is_local = self.workers > 1 and not self.dask and self.device == CPU
        return is_local and sys.platform == "linux" and threading.active_count() == 1


def _device(flag: str | None, *, here: bool) -> str:
    device = flag or os.environ.get("BANDGATE_DEVICE") or CPU
    if device not in DEVICES:
        where = "--device" if flag else "BANDGATE_DEVICE"
        raise BandgateError(f"{where} is {device!r}. Choose from {listing(DEVICES)}.")
    if device != CPU and here:
        from bandgate.learn.neural.autograd import require_device  # torch is slow to import

        require_device(device)
    return device


def _count(where: str, text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise BandgateError(f"{where} is {text!r}. Give a whole number from 1 up.")
    return int(text)


def _default_workers() -> int:
    """A worker for each core that this process may use, as far as the free memory goes."""
    import joblib
    import psutil

    free = min([psutil.virtual_memory().available, *_free_in_cgroups()])
    return max(1, min(joblib.cpu_count(), free // _MEMORY_PER_WORKER))


def _free_in_cgroups() -> Iterator[int]:
    """What each memory limit on this process leaves. In a container, psutil sees the host's."""
    with suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents) if controller in _MEMORY_FILES else ():
                with suppress(OSError, ValueError):  # it is not mounted here, or has no limit
                    yield _free_in(_CGROUPS / controller / group, *_MEMORY_FILES[controller])


def _free_in(group: Path, limit: str, usage: str, reclaimable: str) -> int:
    counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    used = int((group / usage).read_text()) - int(counts.get(reclaimable, 0))
    return int((group / limit).read_text()) - used
