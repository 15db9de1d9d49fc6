"""A table as its owner has it in pandas, which is what their own suite was written against."""

import io
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from bandgate.io.formats import open_source, readable
from bandgate.io.request import Request
from bandgate.study import Layout


@dataclass(frozen=True, slots=True)
class UsersFrame:
    """Every row of a file, under pandas' types. Those of `inferred` columns are its guess."""

    frame: pd.DataFrame
    inferred: frozenset[str]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """A DataFrame as it is, under the column names that a study uses."""
        return cls(frame.rename(columns=str), frozenset())

    @classmethod
    def read(cls, path: Path, layout: Layout) -> Self:
        """Unless pandas finds the table unaided, its cells are found as they are for training."""
        for typed in (pd.read_parquet, pd.read_feather):
            with suppress(pa.ArrowException, OSError):
                return cls(typed(path), frozenset())
        request = Request(path, options=layout.read, columns=layout.columns)
        source = open_source(request)
        names = [name or f"Unnamed: {at}" for at, name in enumerate(source.names)]
        parse = partial(
            pd.read_csv,
            dtype={name: "str" for name in names if request.keeps_text(name)},
            decimal=source.notation.decimal or ".",
            na_values=list(layout.read.missing),
            low_memory=False,
        )
        with suppress(ValueError, OSError):
            if not source.notes() and [name.strip() for name in parse(path, nrows=0)] == names:
                return cls(frame := parse(path), frozenset(frame))
        with readable(path):
            batches = list(source.batches(range(len(names))))
        columns, inferred = {}, set()
        for at, name in enumerate(names):
            cells = pa.chunked_array([batch[at] for batch in batches] or [pa.array([], "string")])
            if cells.type == pa.string() and name not in source.declared:
                columns[name] = parse(_as_csv(name, cells), skip_blank_lines=False).iloc[:, 0]
                inferred.add(name)
            else:
                columns[name] = cells.to_pandas()
        return cls(pd.DataFrame(columns, copy=False), frozenset(inferred))


def _as_csv(name: str, cells: pa.ChunkedArray) -> io.BytesIO:
    """pandas offers its inference of types only to the reader of a file."""
    text = io.BytesIO()
    csv.write_csv(pa.table({name: cells}), text)
    text.seek(0)
    return text
