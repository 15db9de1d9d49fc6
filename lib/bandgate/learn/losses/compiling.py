"""Keep the losses working inside a function that `torch.compile` traces."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import torch

P = ParamSpec("P")
R = TypeVar("R")


def uncompiled(function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` eagerly, as its shapes depend on the data and NumPy selects its quantiles.

    This is `torch.compiler.disable` without the second that importing the compiler takes.
    """

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        eager = torch.compiler.disable(function) if "torch._dynamo" in sys.modules else function
        return eager(*args, **kwargs)

    return call
