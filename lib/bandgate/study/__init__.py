"""The study file: its keys, its defaults and how it is read."""

from bandgate.study.gate import Gate
from bandgate.study.reading import ReadOptions
from bandgate.study.schema import INCUMBENT, Arm, Expectation, Layout, SplitSizes, Study

__all__ = [
    "INCUMBENT",
    "Arm",
    "Expectation",
    "Gate",
    "Layout",
    "ReadOptions",
    "SplitSizes",
    "Study",
]
