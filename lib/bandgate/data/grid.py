"""Rows of text cells, from a text file or a sheet, gathered into columns."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from bandgate.data import limits
from bandgate.data.header import Header, Record
from bandgate.data.numbers import Notation, plain_numbers
from bandgate.data.source import Request, Source, drain
from bandgate.errors import BandgateError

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
    """A table whose header is found. `records` reads the file from its start at each call."""

    request: Request
    header: Header
    records: Callable[[], Iterator[Record]]
    notation: Notation
    unit: str

    def source(self, batches: Callable[[], Iterator[Batch]], notes: Iterable[str] = ()) -> Source:
        """Gather the batches, which hold the same rows as the records below the header."""
        names = self.request.names(self.header.names)
        text = {at for at, name in enumerate(names) if self.request.keeps_text(name)}
        gathered = None
        while gathered is None:  # at most twice
            gathered = self._gather(batches(), text)
        arrays, empty_rows = gathered
        self._refuse_totals(arrays)
        notes = list(notes)
        if self.header.titles:
            notes.append(f"Skipped {self.header.titles:,} {self.unit}(s) above the table.")
        if empty_rows:
            notes.append(f"Skipped {empty_rows:,} empty {self.unit}(s).")
        return Source(names, drain(arrays), self.locate, self.notation, notes=tuple(notes))

    def batches(self, *, pad: bool = False) -> Iterator[Batch]:
        """The records as batches. Short rows are an error unless `pad`."""
        width = len(self.header.names)
        rows = (self._fitted(record, width, pad) for record in self._body())
        while some := list(islice(rows, _BATCH_CELLS // width)):
            yield [pa.array(cells, pa.string()) for cells in zip(*some, strict=True)]

    def locate(self, row: int) -> str:
        """The place of a data row. It reads the file again, so it is for messages only."""
        rows = (r for r in self._body() if len(self.header.names) == 1 or "".join(r.cells).strip())
        return f"{self.unit} {next(islice(rows, row, None)).line:,}"

    def _body(self) -> Iterator[Record]:
        return (record for record in self.records() if record.line > self.header.last_line)

    def _fitted(self, record: Record, width: int, pad: bool) -> list[str]:
        cells = record.cells
        if len(cells) == width:
            return cells
        if "".join(cells[width:]).strip() or (len(cells) < width and record.filled and not pad):
            raise BandgateError(
                f"{self.request.path}, {self.unit} {record.line:,}: it has {len(cells):,} cell(s), "
                f"but the table has {width:,} columns. Correct or delete it; a cell that holds the "
                "separator needs double quotes. If every row is so, set `read.separator`."
            )
        return cells[:width] + [""] * (width - len(cells))

    def _gather(
        self, batches: Iterator[Batch], text: set[int]
    ) -> tuple[list[pa.ChunkedArray], int] | None:
        """The columns and the number of empty rows. Plain numbers are converted as they come,
        since their text would not fit in memory. A column that proves to be more than that joins
        `text`; if its earlier cells are gone by then, the result is None and a new pass is due."""
        chunks: list[list[pa.Array]] = [[] for _ in self.header.names]
        rows, empty_rows, complete = 0, 0, True
        limits.require_shape(self.request.path, rows, len(chunks))
        for batch in batches:
            kept = _without_empty_rows([pc.utf8_trim_whitespace(cells) for cells in batch])
            for at, cells in enumerate(kept):
                numbers = None
                if at not in text:
                    numbers = plain_numbers(cells, self.notation, self.request.options.missing)
                    if numbers is None:
                        text.add(at)
                        complete &= not chunks[at]
                chunks[at].append(cells if numbers is None else numbers)
            rows += len(kept[0])
            empty_rows += len(batch[0]) - len(kept[0])
            limits.require_shape(self.request.path, rows, len(chunks))
        if not complete:
            return None
        return [pa.chunked_array(c or [pa.array([], pa.string())]) for c in chunks], empty_rows

    def _refuse_totals(self, arrays: list[pa.ChunkedArray]) -> None:
        lead = next((a for a in arrays if len(a) > 1 and a[-1].as_py() not in (None, "")), None)
        if lead is None or not _TOTAL.fullmatch(str(word := lead[-1].as_py())):
            return
        if pc.index(lead, word).as_py() == len(lead) - 1:
            raise BandgateError(
                f"{self.request.path}, {self.locate(len(lead) - 1)}: it starts with {word!r}, so "
                "it seems to be a row of totals. Delete it."
            )


def _without_empty_rows(batch: Batch) -> Batch:
    """In a table of one column, an empty row is a gap and stays."""
    empty = pa.repeat(len(batch) > 1, len(batch[0]))
    for cells in batch:
        empty = pc.and_(empty, pc.equal(cells, ""))
        if not empty.true_count:
            return batch
    return [cells.filter(pc.invert(empty)) for cells in batch]
