"""Finding the table in a text file or a sheet: its header, and the rows that are not data."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_high, multimode
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandgate.core.errors import BandgateError
from bandgate.io import limits
from bandgate.io.cells import NON_TEXT_GAPS, counted, shown
from bandgate.io.column_names import name_key
from bandgate.io.numbers import Notation
from bandgate.io.request import Request
from bandgate.io.source import Batch, Source

_NUMBER = re.compile(r"\s*'?[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?'?\s*")
_UNIT = re.compile(
    r"[-=\u2013\u2014]*|\[[^\d\]][^\]]*\]|\([^\d)][^)]*\)|[$€£¥₹%#]|°[CF]?|USD|EUR|GBP"
    r"|[kcm]?m|[km]?g|m?s|min|h|days|years|count"
)
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)
_PROSE = re.compile(r".{0,20}[^\W\d]{2}\S{0,20} ")
_HEADER_WITHIN, _FOOTER_ROWS = 50, 5
_HEAD_RECORDS = 10_000
_HEAD_CELLS = 50_000


@dataclass(frozen=True, slots=True)
class Record:
    """One row of cells, the line on which it starts, and how many more it runs over."""

    line: int
    cells: list[str]
    breaks: int = 0

    @property
    def last_line(self) -> int:
        """The line on which it ends."""
        return self.line + self.breaks

    @property
    def filled(self) -> int:
        """How many cells hold something."""
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def numbers(self) -> int:
        """How many cells hold a number."""
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in self.cells)

    def matches(self, names: Sequence[str]) -> int:
        """How many of these names stand among the cells."""
        return len({name_key(name) for name in names} & {name_key(cell) for cell in self.cells})


@dataclass(frozen=True, slots=True)
class Header:
    """The columns' names as written, the last line before the data, and the titles passed over."""

    names: list[str]
    last_line: int
    titles: int
    has_units: bool = False


def head_of(records: Iterable[Record]) -> list[Record]:
    """The first records that hold something: enough to tell how the file is written."""
    head, cells = [], 0
    for record in islice(records, _HEAD_RECORDS):
        if record.filled:
            head.append(record)
            cells += len(record.cells)
        if len(head) == limits.HEAD_ROWS or (cells > _HEAD_CELLS and len(head) > 5):
            break
    return head


def find_header(head: list[Record], request: Request) -> Header:
    """Find the header among a file's first records, of which none is empty."""
    if not head:
        raise BandgateError(f"{request.path}: the file is empty. Export the table again.")
    if request.columns and not _names_its_columns(head, request):
        return _given_header(head, request)
    at = _header_position(head, request.wanted or request.columns)
    found, body = head[at], head[at + 1 :]
    counting = [cell.strip() for cell in found.cells] == list(map(str, range(len(found.cells))))
    named = request.wanted and found.matches(request.wanted) == len(set(request.wanted))
    if 2 * found.numbers >= found.filled and not (counting or named):
        raise BandgateError(
            f"{request.path}, line {found.line:,}: it holds numbers where the columns' names "
            f"should be. If the file has no header, list its {len(found.cells):,} names "
            "under `columns`."
        )
    names = _as_wide_as(body, found.cells)
    if _starts_with_units(body) and not (request.has_gap_rows(names) and _could_be_data(body)):
        return Header(names, body[0].last_line, at, has_units=True)
    return Header(names, found.last_line, titles=at)


def usual_width(records: Sequence[Record]) -> int:
    """The commonest number of cells; of equally common ones, the largest."""
    return max(multimode(len(record.cells) for record in records))


def _header_position(head: list[Record], wanted: Sequence[str]) -> int:
    """The record with most of the wanted names, or else the first as full as the data."""
    full = _first_full(head)
    matches = [record.matches(wanted) for record in head[:_HEADER_WITHIN]]
    best = matches.index(max(matches))
    below_group_names = best == full + 1 and not head[best].numbers
    if matches[best] > 1 or (matches[best] and (best <= full or below_group_names)):
        return max(best, full) if matches[full : full + 1] == [matches[best]] else best
    return full


def _first_full(head: list[Record]) -> int:
    """The first record that is too full to be a title. A header may leave one column unnamed."""
    usual = median_high(record.filled for record in head)
    return next(
        at
        for at, record in enumerate(head)
        if record.filled >= min(usual, max(3, usual / 2))
        or (record.filled + 1 == usual == len(record.cells) and record.cells[-1].strip())
    )


def _starts_with_units(body: list[Record]) -> bool:
    """Whether the first row holds only dashes and units, unlike those below it."""
    like_units = [all(_UNIT.fullmatch(cell.strip()) for cell in r.cells) for r in body]
    if len(body) < 2 or not like_units[0]:
        return False
    units = {cell.strip() for cell in body[0].cells} - {""}
    if not units <= {cell.strip() for record in body[1:] for cell in record.cells}:
        return not like_units[1]
    return not any(like_units[1:])


def _could_be_data(body: list[Record]) -> bool:
    """Whether the first row has nothing but gaps above the numbers of the others."""
    return all(
        top.strip() in NON_TEXT_GAPS or not _NUMBER.fullmatch(cell)
        for record in body[1:]
        for top, cell in zip(body[0].cells, record.cells, strict=False)
    )


def _as_wide_as(body: list[Record], names: list[str]) -> list[str]:
    """Add the names that a header omits: for trailing separators, or for R's row names."""
    extra = usual_width(body) - len(names) if body else 0
    if extra <= 0:
        return names
    beyond = sum(any(record.cells[len(names) :]) for record in body)
    if 2 * beyond < len(body):
        return names + [""] * extra
    numbered = len({r.cells[0] for r in body if r.cells[0].isdigit()}) == len(body)
    return ["", *names] if extra == 1 and numbered else names


def _names_its_columns(head: list[Record], request: Request) -> bool:
    top = head[_header_position(head, request.columns)]
    return not top.numbers and 2 * top.matches(request.columns) > top.filled


def _given_header(head: list[Record], request: Request) -> Header:
    names = _as_wide_as(head, list(request.columns))
    if (width := usual_width(head)) != len(names):
        raise BandgateError(
            f"{request.path}: its rows have {width:,} cells, but `columns` lists {len(names):,} "
            "names. Give one name for each column, in order."
        )
    at = next(at for at, record in enumerate(head) if len(record.cells) == width)
    return Header(names, head[at].line - 1, titles=at)


@dataclass(slots=True)
class Body:
    """The rows below a header. `records` reads the file from its start at each call.

    `unit` is what messages count: a text file has lines, and a sheet has rows, whose empty cells
    at the end are not stored.
    """

    request: Request
    header: Header
    records: Callable[[], Iterator[Record]]
    unit: Literal["line", "row"]
    _empty: int = 0
    _skipped: int = 0
    _headers: int = 0

    def source(
        self, parse: Callable[[], Iterator[Batch]], notation: Notation, notes: Sequence[str] = ()
    ) -> Source:
        """The rows that `parse` gives, trimmed, and without those that are not data."""
        self.request.require_shape(0, len(self.header.names))
        return Source(
            self.request.names(self._names),
            lambda chosen: ([batch[at] for at in chosen] for batch in self._checked(parse())),
            self._locate,
            notation,
            notes=lambda: [*notes, *self._notes()],
        )

    def batched(self, records: Iterable[Record]) -> Iterator[Batch]:
        """Those of the records that are below the header, as batches of its width."""
        width = len(self.header.names)
        rows: list[list[str]] = []
        characters = 0
        for record in self._below_header(records):
            rows.append(self._fitted(record, width))
            characters += sum(map(len, record.cells))
            if len(rows) * width >= limits.BATCH_CELLS or characters >= limits.BATCH_CHARACTERS:
                yield _transposed(rows)
                rows, characters = [], 0
        if rows:
            yield _transposed(rows)

    def _notes(self) -> Iterator[str]:
        if self.header.titles:
            yield f"Skipped {counted(self.header.titles, self.unit)} above the table."
        if self.header.has_units:
            yield f"Skipped the {self.unit} of units or dashes under the header."
        if self._headers:
            yield f"Skipped {counted(self._headers, 'repeated header')}."
        if self._skipped:
            yield f"Skipped {counted(self._skipped, 'empty row')}."
        if gaps := self._empty - self._skipped:
            yield f"Kept {counted(gaps, 'empty row')}, since the file has only features."

    @property
    def _names(self) -> list[str]:
        """A name that stands twice, as after a join, is no name if the caller has no use for it."""
        twice = (name for name, count in Counter(self.header.names).items() if count > 1)
        spare = self.request.unneeded(twice) if self.request.only_named else set()
        return ["" if name in spare else name for name in self.header.names]

    @property
    def _has_gap_rows(self) -> bool:
        return self.request.has_gap_rows(self._names)

    def _locate(self, row: int) -> str:
        records = (r for r in self._below_header(self.records()) if not self._is_header(r.cells))
        records = records if self._has_gap_rows else (r for r in records if r.filled)
        return f"{self.unit} {next(islice(records, row, None)).line:,}"

    def _checked(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """The rows of data. The last batch is held back until it is known not to end in totals."""
        held, rows, has_prose = None, 0, False
        for batch in self._without_empty_rows(self._without_headers(batches)):
            has_prose = has_prose if rows else bool(_PROSE.match(batch[0][0].as_py()))
            rows += len(batch[0])
            self.request.require_shape(rows, len(batch))
            if held:
                yield held
            held = batch
        if held:
            for back in range(1, min(_FOOTER_ROWS, len(held[0]), rows - 1) + 1):
                cells = [column[-back].as_py() for column in held]
                self._refuse_footer(cells, rows - back, has_prose or back > 1)
            yield held

    def _without_headers(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Exports that were joined end to end repeat the header."""
        self._headers = 0
        names = pa.array(filter(None, map(str.strip, self.header.names)), pa.string())
        last = max((at for at, name in enumerate(self.header.names) if name), default=0)
        for batch in batches:
            found = pc.is_in(pc.ascii_trim_whitespace(batch[last]), names).to_numpy(
                zero_copy_only=False
            )
            kept = np.ones(len(found), bool)
            for at in np.flatnonzero(found):
                kept[at] = not self._is_header([cells[at].as_py() for cells in batch])
            self._headers += int(np.count_nonzero(~kept))
            yield batch if kept.all() else [cells.filter(kept) for cells in batch]

    def _is_header(self, cells: list[str]) -> bool:
        """Names such as 0, 1 and 2 could as well be a row's values."""
        found = list(filter(None, (cell.strip('\ufeff" ') for cell in cells)))
        names = list(filter(None, map(str.strip, self.header.names)))
        if len(names) < 2 or sorted(found) != sorted(names) or all(map(_NUMBER.fullmatch, names)):
            return False
        if found != names:
            raise BandgateError(
                f"{self.request.path}: the header is repeated with its columns in another order, "
                "so it joins exports that differ. Export them with the same order of columns."
            )
        return True

    def _without_empty_rows(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """An empty row is dropped, unless it can be a row of gaps and data follows it."""
        self._empty = self._skipped = 0
        has_gap_rows, has_data = self._has_gap_rows, False
        for padded in batches:
            batch = [pc.utf8_trim_whitespace(cells) for cells in padded]
            kept = _filled_rows(batch)
            self._empty += int(np.count_nonzero(~kept))
            if has_gap_rows and kept.any():
                yield from self._gap_rows(self._skipped)
                kept[: np.flatnonzero(kept)[-1]] = has_data = True
            self._skipped += int(np.count_nonzero(~kept))
            if kept.any():
                yield batch if kept.all() else [cells.filter(kept) for cells in batch]
        if has_gap_rows and self._skipped and not has_data:
            yield from self._gap_rows(1)

    def _gap_rows(self, count: int) -> Iterator[Batch]:
        """Restore this many of the skipped rows, as rows of gaps."""
        self._skipped -= count
        width = len(self.header.names)
        step = limits.BATCH_CELLS // width
        for start in range(0, count, step):
            yield [pa.repeat("", min(step, count - start))] * width

    def _below_header(self, records: Iterable[Record]) -> Iterator[Record]:
        """In a text file of several columns, a blank line is no row at all."""
        blanks_count = self.unit == "row" or len(self.header.names) == 1
        below = (record for record in records if record.line > self.header.last_line)
        return (r for r in below if blanks_count or len(r.cells) > 1 or r.filled)

    def _fitted(self, record: Record, width: int) -> list[str]:
        cells = record.cells
        if len(cells) == width:
            return cells
        cut_short = len(cells) < width and record.filled and self.unit == "line"
        if cut_short or "".join(cells[width:]).strip():
            raise BandgateError(
                f"{self.request.path}, {self.unit} {record.line:,}: it has "
                f"{counted(len(cells), 'cell')}, but the table has {counted(width, 'column')}. "
                "Correct or delete it; a cell that holds the separator needs double quotes. "
                "If every row is so, set `read.separator`."
            )
        return cells[:width] + [""] * (width - len(cells))

    def _refuse_footer(self, last: list[str], row: int, has_prose: bool) -> None:
        """Refuse a closing row that is a note, or that alone starts with a word like Total.

        If the first column `has_prose`, words in it are no sign of a note.
        """
        is_note = len(last) > 2 and not any(last[1:]) and _PROSE.match(last[0])
        if is_note and (not has_prose or _TOTAL.fullmatch(last[0].split()[0])):
            raise BandgateError(
                f"{self.request.path}, {self._locate(row)}: it holds only {shown(last[0])}, so it "
                "seems to be a footer. Delete the notes below the table."
            )
        at, word = next(((at, cell) for at, cell in enumerate(last) if cell), (0, ""))
        if not _TOTAL.fullmatch(word):
            return
        records = self._below_header(self.records())
        alike = (r for r in records if "".join(r.cells[at : at + 1]).strip() == word)
        if len(list(islice(alike, 2))) == 1:
            raise BandgateError(
                f"{self.request.path}, {self._locate(row)}: it starts with {word!r}, so it "
                "seems to be a row of totals. Delete it."
            )


def _transposed(rows: list[list[str]]) -> Batch:
    return [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]


def _filled_rows(batch: Batch) -> NDArray[np.bool_]:
    filled = np.zeros(len(batch[0]), bool)
    for cells in batch:
        filled |= pc.binary_length(cells).to_numpy() > 0
        if filled.all():
            break
    return filled
