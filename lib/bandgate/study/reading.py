"""The study's `read:` section, which settles what a file leaves ambiguous."""

from typing import Literal

from bandgate.study.section import Section


class ReadOptions(Section):
    """Overrides for what the reader would otherwise work out from the file."""

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    date_format: str | None = None
