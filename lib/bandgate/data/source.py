"""What the reader asks of each file format, and what it gets back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from bandgate.data.names import final_names, name_key
from bandgate.data.numbers import Notation
from bandgate.study import ReadOptions


@dataclass(frozen=True, slots=True)
class Request:
    """A file and what the caller knows about it.

    `columns` names the columns of a file without a header. `wanted` columns must exist and be
    unambiguous; they are matched despite case and spacing, and come back in the caller's
    spelling. Where they exist, `text` columns stay as typed and `numbers` must be numbers or gaps.

    `optional` names are matched like `wanted` ones, but may be absent. With `gap_rows`, a row of
    empty cells is data if the file has only wanted columns.
    """

    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    columns: Sequence[str] = ()
    wanted: Sequence[str] = ()
    optional: Sequence[str] = ()
    text: Sequence[str] = ()
    numbers: Sequence[str] = ()
    gap_rows: bool = False

    def names(self, found: Sequence[str]) -> list[str]:
        """The names under which the file's columns are returned; empty for an unnamed one."""
        optional = (*self.optional, *self.text, *self.numbers)
        return final_names(self.path, found, self.wanted, optional)

    def keeps_text(self, name: str) -> bool:
        """Whether this column must not become numbers or times."""
        stated = name_key(name) in map(name_key, self.options.text)
        return name not in self.numbers and (stated or name in self.text)


@dataclass(frozen=True, slots=True)
class Source:
    """A file's columns as stored, one at a time so that each can be freed after use.

    `locate` names the place of a row, as in "line 7". `declared` holds the columns whose type
    the file states, so that their text is text. `notes` say what was skipped or assumed.
    """

    names: list[str]
    arrays: Iterator[pa.ChunkedArray]
    locate: Callable[[int], str]
    notation: Notation
    declared: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()


def row_number(row: int) -> str:
    """The place of a row in a format that has no lines."""
    return f"row {row + 1:,}"


def drain(arrays: list[pa.ChunkedArray]) -> Iterator[pa.ChunkedArray]:
    """Hand the arrays over in order, keeping none."""
    while arrays:
        yield arrays.pop(0)
