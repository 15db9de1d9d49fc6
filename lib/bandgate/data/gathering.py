"""Batches of text cells gathered into whole columns, in as little memory as will do."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bandgate.data.numbers import Notation, compacted, plain_numbers
from bandgate.data.source import Batch, Request, drain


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


def gather(
    batches: Callable[[], Iterator[Batch]],
    names: Sequence[str],
    request: Request,
    notation: Notation,
) -> Iterator[pa.ChunkedArray]:
    """The columns, one at a time: as floats where every cell is a bare number, or else as text."""
    text = {
        at for at, name in enumerate(names) if request.keeps_text(name) or name in request.times
    }
    arrays = None
    while arrays is None:  # at most twice
        arrays = _gather(batches(), names, request, notation, text)
    return drain(arrays)


def _gather(
    batches: Iterator[Batch],
    names: Sequence[str],
    request: Request,
    notation: Notation,
    text: set[int],
) -> list[pa.ChunkedArray] | None:
    """Plain numbers are converted as they come, since their text would not fit in memory.

    A column that proves to be more than that joins `text`. If its earlier cells are converted by
    then, the result is None and a new pass is due.
    """
    texts: list[list[pa.Array]] = [[] for _ in names]
    floats = [_Floats(compact=request.compacts(name)) for name in names]
    missing = request.options.missing
    for batch in batches:
        for at, cells in enumerate(batch):
            numbers = None if at in text else plain_numbers(cells, notation, missing)
            if numbers is None:
                text.add(at)
                texts[at].append(cells)
            else:
                floats[at].extend(numbers.to_numpy(zero_copy_only=False))
    if any(floats[at].content for at in text):
        return None
    return [
        pa.chunked_array(cells or [numbers.array()])
        for cells, numbers in zip(texts, floats, strict=True)
    ]
