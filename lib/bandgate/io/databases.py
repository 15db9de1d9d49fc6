"""A SQL query's rows as Arrow batches, by each database's own driver. Nothing is committed."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from importlib import import_module
from itertools import groupby, islice
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd
import pyarrow as pa

from bandgate.core.errors import BandgateError
from bandgate.core.urls import scheme_of
from bandgate.io.arrow import arrow_column
from bandgate.io.columnar import UNDECLARED
from bandgate.study.remote import database_file

Batches = Iterator[pa.RecordBatch]
Fetch = Callable[[int], Sequence[Sequence[Any]]]

_CONNECT_SECONDS = "10"
_SQLITE_STEPS = 100_000
_ROWS_AT_ONCE, _ROWS_FETCHED = 2**16, 2**11
_ENDING = re.compile(r";\s*(?:--[^\n']*(?:\n\s*|\Z))*\Z")
_NO_ROWS = "the statement returns no rows. Give one that starts with `select` or `with`."


def query_batches(url: str, query: str) -> Batches:
    """At least one batch. A column's type may differ between batches, as it does in SQLite."""
    query = _ENDING.sub("", query) + "\n"  # a driver may put it in brackets, after any comment
    if found := database_file(url):
        scheme, file = found
        if file and not file.is_file():
            raise BandgateError(
                f"there is no file {str(file)!r}. An absolute path takes four slashes, as in "
                f"{scheme}:////data/cards.db."
            )
        return _sqlite(file, query) if scheme == "sqlite" else _duckdb(file, query)
    if scheme_of(url) in ("postgresql", "postgres"):
        return _postgresql(url, query)
    return _sqlalchemy(url, query)


def _postgresql(url: str, query: str) -> Batches:
    """ADBC reads a binary COPY straight into Arrow."""
    from sqlalchemy import make_url

    driver, parts = _driver("adbc_driver_postgresql.dbapi", "postgres"), make_url(url)
    settings = parts.translate_connect_args(username="user", database="dbname")
    settings = {"connect_timeout": _CONNECT_SECONDS, **settings, **parts.query}
    quoted = {key: re.sub(r"['\\]", r"\\\g<0>", str(value)) for key, value in settings.items()}
    with (
        driver.connect(" ".join(f"{key}='{value}'" for key, value in quoted.items())) as connection,
        connection.cursor() as cursor,
    ):
        cursor.execute("set transaction read only")
        cursor.execute(query)
        yield from _of_reader(cursor.fetch_record_batch())


def _duckdb(file: Path | None, query: str) -> Batches:
    driver = _driver("duckdb", "duckdb")
    with driver.connect(str(file or ":memory:"), read_only=file is not None) as connection:
        connection.execute(
            "set python_enable_replacements = false; set enable_progress_bar = false"
        )
        if (result := connection.sql(query)) is None:
            raise BandgateError(_NO_ROWS)
        yield from _of_reader(result.to_arrow_reader(_ROWS_AT_ONCE))


def _sqlite(file: Path | None, query: str) -> Batches:
    place = f"{file.resolve().as_uri()}?mode=ro" if file else ":memory:"
    with closing(sqlite3.connect(place, uri=True)) as connection:
        connection.set_progress_handler(lambda: 0, _SQLITE_STEPS)  # lets Python notice Ctrl-C
        cursor = connection.execute(query)
        yield from _of_rows([column[0] for column in cursor.description or ()], cursor.fetchmany)


def _sqlalchemy(url: str, query: str) -> Batches:
    import sqlalchemy

    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
        missing = getattr(error, "name", None) or "its SQLAlchemy dialect"
        raise BandgateError(
            f"{scheme_of(url)} needs a driver that is not installed. Install {missing}."
        ) from None
    with engine.connect() as connection:
        connection.execution_options(
            stream_results=True, no_parameters=True, postgresql_readonly=True
        )
        result = connection.exec_driver_sql(query)
        yield from _of_rows(list(result.keys()) if result.returns_rows else [], result.fetchmany)


def _driver(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise BandgateError(
            f"its driver is not installed. Install the extra `bandgate[{extra}]`, or run "
            f"`pip install {module.partition('.')[0].replace('_', '-')}`."
        ) from None


def _of_reader(reader: pa.RecordBatchReader) -> Batches:
    if not reader.schema.names:
        raise BandgateError(_NO_ROWS)
    rows = 0
    for batch in reader:
        rows += len(batch)
        yield batch
    if not rows:
        yield pa.RecordBatch.from_pylist([], reader.schema)


def _of_rows(names: list[str], fetch: Fetch) -> Batches:
    """Python's rows are converted a few at a time, which is twice as fast, and then joined."""
    if not names:
        raise BandgateError(_NO_ROWS)
    for _, alike in groupby(_converted(names, fetch), lambda batch: batch.schema.serialize()):
        while some := list(islice(alike, _ROWS_AT_ONCE // _ROWS_FETCHED)):
            yield pa.concat_batches(some)


def _converted(names: list[str], fetch: Fetch) -> Batches:
    fields = [pa.field(name, pa.null()) for name in names]
    if not (rows := fetch(_ROWS_FETCHED)):
        yield pa.RecordBatch.from_pylist([], pa.schema(fields))
    while rows:
        found = list(map(_column, fields, zip(*rows, strict=True)))
        fields = [field for field, _ in found]
        yield pa.RecordBatch.from_arrays([cells for _, cells in found], schema=pa.schema(fields))
        rows = fetch(_ROWS_FETCHED)


def _column(earlier: pa.Field, cells: Sequence[Any]) -> tuple[pa.Field, pa.Array]:
    """Cells of mixed kinds, such as numbers and empty text, are read as a CSV file's would be."""
    try:
        array = pa.array(cells)
    except (pa.ArrowException, OverflowError, TypeError):
        array = arrow_column(pd.Series(cells, dtype=object)).combine_chunks()
        earlier = earlier.with_metadata(UNDECLARED)
    if array.type == pa.null():
        return earlier, pa.nulls(len(array), earlier.type)
    return earlier.with_type(array.type), array
