"""Learners that bring about a fault in the middle of a run."""

import os
import signal
import time
from pathlib import Path

import numpy as np


class Noisy:
    """The true rule of `payments`, a little off for each seed."""

    def fit(self, data, *, seed, out):
        np.save(out / "offset.npy", np.random.default_rng(seed).normal(0, 0.2))

    def load(self, directory):
        offset = np.load(directory / "offset.npy")
        return lambda features: (features[:, 0] + offset) * features[:, 2]


class Stalls(Noisy):
    """While `folder` holds the file `stall`, a fresh-seed fit leaves its pid there and waits."""

    def __init__(self, folder: str):
        self.folder = Path(folder)

    def fit(self, data, *, seed, out):
        (out / "half-written").touch()
        while seed >= 500 and (self.folder / "stall").exists():
            (self.folder / f"{os.getpid()}.pid").touch()
            time.sleep(0.1)
        super().fit(data, seed=seed, out=out)


class Dies(Noisy):
    def fit(self, data, *, seed, out):
        os.kill(os.getpid(), signal.SIGKILL)


class Meddles(Noisy):
    """Calls what a test has put under the seed's number, in the test's own process."""

    at_seed = {}  # noqa: RUF012

    def fit(self, data, *, seed, out):
        self.at_seed.pop(seed, lambda: None)()
        super().fit(data, seed=seed, out=out)


def stalled(folder):
    """The pids of the fits that wait."""
    return [int(path.stem) for path in Path(folder).glob("*.pid")]
