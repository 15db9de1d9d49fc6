"""A learner whose quality a test can set, and which takes no time to fit."""

import numpy as np


class Blurred:
    """The true rule of `tables.payments` plus noise. With less `blur` it is a better model."""

    def __init__(self, blur: float = 0.0):
        self.blur = blur

    def fit(self, data, *, seed, out):
        np.save(out / "phase.npy", seed)

    def load(self, directory):
        phase = np.load(directory / "phase.npy")
        return lambda x: x[:, 0] * x[:, 2] + self.blur * np.sin(1000 * x[:, 0] + phase)
