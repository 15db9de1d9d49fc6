"""Rows of text cells, from a text file or a sheet, gathered into columns."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandgate.data import limits
from bandgate.data.header import Header, Record
from bandgate.data.numbers import Notation, plain_numbers
from bandgate.data.source import Request, Source, drain
from bandgate.errors import BandgateError

Mask = NDArray[np.bool_]
Batch = list[pa.Array]
"""Some rows, as one array of text for each column."""

HEAD_ROWS = 200

_HEAD_RECORDS = 10_000
_HEAD_CELLS = 50_000
_BATCH_CELLS = 500_000
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)


def head_of(records: Iterable[Record]) -> list[Record]:
    """The first records that hold something: enough to tell how the file is written."""
    head, cells = [], 0
    for record in islice(records, _HEAD_RECORDS):
        if record.filled:
            head.append(record)
            cells += len(record.cells)
        if len(head) == HEAD_ROWS or (cells > _HEAD_CELLS and len(head) > 5):
            break
    return head


@dataclass(frozen=True, slots=True)
class Grid:
    """A table whose header is found. `records` reads the file from its start at each call.

    `unit` is what messages count: a text file has lines, and a sheet has rows, whose empty cells
    at the end are not stored.
    """

    request: Request
    header: Header
    records: Callable[[], Iterator[Record]]
    notation: Notation
    unit: Literal["line", "row"]

    def source(self, batches: Callable[[], Iterator[Batch]], notes: Iterable[str] = ()) -> Source:
        """Gather the batches, which hold the same rows as the records below the header."""
        names = self.request.names(self.header.names)
        text = {at for at, name in enumerate(names) if self.request.keeps_text(name)}
        gathered = None
        while gathered is None:  # at most twice
            gathered = self._gather(batches(), text)
        arrays, empty = gathered
        kept = self._data_rows(names, empty)
        if not kept.all():
            arrays = [array.filter(kept) for array in drain(arrays)]

        def locate(row: int) -> str:
            record = next(islice(self._body(), int(np.flatnonzero(kept)[row]), None))
            return f"{self.unit} {record.line:,}"

        self._refuse_totals(arrays, locate)
        notes = list(notes)
        if self.header.titles:
            notes.append(f"Skipped {self.header.titles:,} {self.unit}(s) above the table.")
        if skipped := np.count_nonzero(~kept):
            notes.append(f"Skipped {skipped:,} empty row(s).")
        return Source(names, drain(arrays), locate, self.notation, notes=tuple(notes))

    def batches(self) -> Iterator[Batch]:
        """The records as batches."""
        width = len(self.header.names)
        rows = (self._fitted(record, width) for record in self._body())
        while some := list(islice(rows, _BATCH_CELLS // width)):
            yield [pa.array(cells, pa.string()) for cells in zip(*some, strict=True)]

    def _body(self) -> Iterator[Record]:
        """The records below the header. Among several columns, a blank line is no row at all."""
        all_count = self.unit == "row" or len(self.header.names) == 1
        below = (record for record in self.records() if record.line > self.header.last_line)
        return (record for record in below if all_count or len(record.cells) > 1 or record.filled)

    def _data_rows(self, names: list[str], empty: Mask) -> Mask:
        """An empty row is layout, unless it can be a row of gaps and data follows it."""
        kept = ~empty
        if self.request.gap_rows and set(names) <= set(self.request.wanted):
            kept[: np.flatnonzero(kept).max(initial=0) + 1] = True
        return kept

    def _fitted(self, record: Record, width: int) -> list[str]:
        cells = record.cells
        if len(cells) == width:
            return cells
        cut_short = len(cells) < width and record.filled and self.unit == "line"
        if cut_short or "".join(cells[width:]).strip():
            raise BandgateError(
                f"{self.request.path}, {self.unit} {record.line:,}: it has {len(cells):,} cell(s), "
                f"but the table has {width:,} columns. Correct or delete it; a cell that holds the "
                "separator needs double quotes. If every row is so, set `read.separator`."
            )
        return cells[:width] + [""] * (width - len(cells))

    def _gather(
        self, batches: Iterator[Batch], text: set[int]
    ) -> tuple[list[pa.ChunkedArray], Mask] | None:
        """The columns, and which rows are empty.

        Plain numbers are converted as they come, since their text would not fit in memory. A
        column that proves to be more than that joins `text`; if its earlier cells are converted
        by then, the result is None and a new pass is due.
        """
        width, missing = len(self.header.names), self.request.options.missing
        limits.require_shape(self.request.path, 0, width)
        texts: list[list[pa.Array]] = [[] for _ in range(width)]
        floats = [bytearray() for _ in range(width)]  # these grow in place, unlike arrays
        empty, rows = [np.zeros(0, bool)], 0
        for padded in batches:
            batch = [pc.utf8_trim_whitespace(cells) for cells in padded]
            rows += len(batch[0])
            limits.require_shape(self.request.path, rows, width)
            empty.append(_empty_rows(batch))
            for at, cells in enumerate(batch):
                numbers = None if at in text else plain_numbers(cells, self.notation, missing)
                if numbers is None:
                    text.add(at)
                    texts[at].append(cells)
                else:
                    floats[at] += numbers.to_numpy(zero_copy_only=False).tobytes()
        if any(floats[at] for at in text):
            return None
        arrays = [
            pa.chunked_array(cells or [pa.array(np.frombuffer(numbers), from_pandas=True)])
            for cells, numbers in zip(texts, floats, strict=True)
        ]
        return arrays, np.concatenate(empty)

    def _refuse_totals(self, arrays: list[pa.ChunkedArray], locate: Callable[[int], str]) -> None:
        lead = next((a for a in arrays if len(a) > 1 and a[-1].as_py() not in (None, "")), None)
        if lead is None or not _TOTAL.fullmatch(str(word := lead[-1].as_py())):
            return
        if pc.index(lead, word).as_py() == len(lead) - 1:
            raise BandgateError(
                f"{self.request.path}, {locate(len(lead) - 1)}: it starts with {word!r}, so it "
                "seems to be a row of totals. Delete it."
            )


def _empty_rows(batch: Batch) -> Mask:
    empty = np.ones(len(batch[0]), bool)
    for cells in batch:
        empty &= pc.binary_length(cells).to_numpy() == 0
        if not empty.any():
            break
    return empty
