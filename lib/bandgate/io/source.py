"""The seam between a format and the reader: a table as batches of Arrow arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandgate.io.numbers import Notation, compacted
from bandgate.io.request import Request

Batch = list[pa.Array]
"""Some rows, as one array for each column."""


def row_number(row: int) -> str:
    """The place of a row in a format that has no lines."""
    return f"row {row + 1:,}"


@dataclass(frozen=True, slots=True)
class Source:
    """A table's cells as stored. A new kind of input is one function that returns a Source.

    `batches` reads the columns at the given positions, from the first row at each call. A column
    has the same Arrow type in every batch. `locate` names the place of a row, as in "line 7".
    `declared` holds the columns whose type the format states, so that their text is text. `notes`
    says what has been skipped or assumed. A format that can read some columns without the others
    sets `columns_per_pass`, which bounds the memory that reading the whole table takes.
    """

    names: list[str]
    batches: Callable[[Sequence[int]], Iterator[Batch]]
    locate: Callable[[int], str] = row_number
    notation: Notation = field(default_factory=Notation)
    declared: frozenset[str] = frozenset()
    notes: Callable[[], Sequence[str]] = tuple
    columns_per_pass: int | None = None


def with_joined(source: Source, joined: Mapping[str, Sequence[str]]) -> Source:
    """With further columns, each of which holds the cells of its parts, separated by spaces."""
    places = [[at] for at in range(len(source.names))]
    places += [list(map(source.names.index, parts)) for parts in joined.values()]

    def join(parts: Batch) -> pa.Array:
        if len(parts) == 1:
            return parts[0]
        cells = pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), " ")
        cells = pc.replace_substring_regex(cells, r"\.0( |$)", r"\1")  # as pandas writes 2024.0
        return pc.if_else(pc.match_substring_regex(cells, "^ | $|  "), None, cells)  # a blank part

    def batches(chosen: Sequence[int]) -> Iterator[Batch]:
        stored = sorted({part for at in chosen for part in places[at]})
        for batch in source.batches(stored):
            cells = dict(zip(stored, batch, strict=True))
            yield [join([cells[part] for part in places[at]]) for at in chosen]

    return replace(source, names=[*source.names, *joined], batches=batches)


def conformed(table: pa.Table | pa.RecordBatch, schema: pa.Schema) -> Batch:
    """Part of a table in the columns and types of the whole. A column that it lacks is null."""
    present = set(table.schema.names)
    found = (table[name] if name in present else pa.nulls(len(table)) for name in schema.names)
    cast = (cells.cast(kind) for cells, kind in zip(found, schema.types, strict=True))
    return [_contiguous(cells) if isinstance(cells, pa.ChunkedArray) else cells for cells in cast]


def _contiguous(cells: pa.ChunkedArray) -> pa.Array:
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()  # which copies


def read_columns(source: Source, request: Request) -> Iterator[pa.ChunkedArray]:
    """Every column whole, one at a time, so that each can be freed after use."""
    positions = range(len(source.names))
    step = source.columns_per_pass or max(len(positions), 1)
    for start in positions[::step]:
        arrays = _collect(source, request, positions[start : start + step])
        while arrays:
            yield arrays.pop(0)


def _collect(source: Source, request: Request, chosen: Sequence[int]) -> list[pa.ChunkedArray]:
    """Text that is all bare numbers becomes floats as it arrives, or it would not fit in memory.

    A column that proves to be more than that after its first batch is read again, as text.
    """
    names = {at: source.names[at] for at in chosen}
    numeric = {at for at, name in names.items() if name not in source.declared}
    floats = {at: _Floats(compact=request.compacts(name)) for at, name in names.items()}
    stored: dict[int, list[pa.Array]] = {at: [] for at in chosen}
    for batch in source.batches(chosen):
        for at, cells in zip(chosen, batch, strict=True):
            numbers = None
            if at in numeric and cells.type == pa.string():
                numbers = request.plain_numbers(names[at], cells, source.notation)
            if numbers is None:
                numeric.discard(at)
                stored[at].append(cells)
            else:
                floats[at].extend(numbers.to_numpy(zero_copy_only=False))
    if again := [at for at in chosen if stored[at] and floats[at].content]:
        for at in again:
            stored[at].clear()
            floats[at].content.clear()
        for batch in source.batches(again):
            for at, cells in zip(again, batch, strict=True):
                stored[at].append(cells)
    return [pa.chunked_array(stored[at] or [floats[at].array()]) for at in chosen]


class _Floats:
    """A column of numbers that grows in place, unlike an array."""

    def __init__(self, *, compact: bool) -> None:
        self.content = bytearray()
        self._compact = compact
        self._kind = np.dtype(np.float32 if compact else np.float64)

    def extend(self, numbers: NDArray[np.floating]) -> None:
        numbers = compacted(numbers) if self._compact else numbers
        if numbers.itemsize > self._kind.itemsize:
            self.content = bytearray(np.frombuffer(self.content, self._kind).astype(numbers.dtype))
            self._kind = numbers.dtype
        self.content += numbers.astype(self._kind, copy=False).tobytes()

    def array(self) -> pa.Array:
        return pa.array(np.frombuffer(self.content, self._kind), from_pandas=True)
