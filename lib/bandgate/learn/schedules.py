"""How a loss's weight and temperature move over a fit."""


def blend_weight(progress: float, *, warmup: float, blend: float) -> float:
    """The ranking loss's weight: 0 until `warmup`, then rising evenly to 1 over `blend`.

    All three are in one unit, such as steps or shares of the run.
    """
    if progress < warmup:
        return 0.0
    return min(1.0, (progress - warmup) / blend) if blend > 0 else 1.0


def annealed(progress: float, *, start: float, end: float) -> float:
    """A temperature that moves geometrically from `start` at progress 0 to `end` at 1."""
    return start * (end / start) ** min(1.0, max(0.0, progress))
