"""Queries, objects and DataFrames, put once into a snapshot that every stage reads as a file."""

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import feather

from bandgate.core.errors import BandgateError, is_disk_full
from bandgate.core.log import log
from bandgate.core.urls import OBJECT_STORES, resolved, scheme_of, scrubbed, without_secrets
from bandgate.io.arrow import to_arrow
from bandgate.io.cells import ColumnError
from bandgate.io.databases import query_batches
from bandgate.io.formats import require_memory
from bandgate.io.object_stores import download
from bandgate.io.query_results import write_result
from bandgate.io.reader import digest, read
from bandgate.io.request import Request
from bandgate.state.home import home
from bandgate.state.store import Store
from bandgate.study import Study
from bandgate.study.files import as_written, validate
from bandgate.study.remote import TABLES, Remote, remote_keys

RESUMED_WITHIN = 12 * 3600  # seconds
BY_HAND = "by hand"
"""The `run` of a study that was not scheduled, which is resumed by starting it again."""

_FOLDER = "rows"
_LONGEST_CAUSE = 500
_INTERRUPTED = ("interrupted", "Query interrupted")  # Ctrl-C, as SQLite and DuckDB report it


@contextmanager
def fetched(study: Study, *, run: str | None = None, fresh: bool = False) -> Iterator[Study]:
    """The study with a snapshot of each remote table, which lasts as long as the block.

    If a `run` is interrupted, killed or crashes, its snapshots stay, and the same `run` of the
    study resumes with them unless it is `fresh`. Refused input is read again, as it may be mended.
    """
    tables = {key: getattr(study, key) for key in TABLES}
    with ExitStack() as stack:
        held = {
            key: stack.enter_context(_snapshot(table, run and [run, study.name, key], fresh=fresh))
            for key, table in tables.items()
            if isinstance(table, Remote)
        }
        yield study.model_copy(update=held) if held else study


@contextmanager
def local_table(
    given: str | PathLike[str], query: str | None = None, *, streamed: bool = False
) -> Iterator[Path | Remote]:
    """A command's table: a path as it is, or else a snapshot that lasts as long as the block."""
    table = _location(fspath(given) if query is None else {"url": fspath(given), "query": query})
    if isinstance(table, Path):
        yield table
        return
    with _snapshot(table, None, streamed=streamed) as held:
        yield held


@contextmanager
def frames_as_files(
    study: Mapping[str, Any] | str | PathLike[str], data: Any, store: Store
) -> Iterator[tuple[Any, Path | Remote | None, dict[Path, pd.DataFrame]]]:
    """The arguments of `open_study`, with each table in memory written to the cache as a file.

    Then come the pandas frames, by their files. The block's errors name such a table by its key.
    """
    files: dict[str, Path] = {}
    frames: dict[Path, pd.DataFrame] = {}

    def as_file(key: str, table: Any) -> Any:
        if table is None or isinstance(table, str | PathLike) or _is_query(table):
            return table
        files[key] = _frame_file(key, table, store)
        if isinstance(table, pd.DataFrame):
            frames[files[key].resolve()] = table
        return files[key]

    if isinstance(study, Mapping):
        keys = [key for key in TABLES if key != "data" or data is None]
        study = {**study, **{key: as_file(key, study[key]) for key in keys if key in study}}
    if (data := as_file("data", data)) is not None:
        data = _location(as_written(data))
    try:
        yield study, data.expanduser().resolve() if isinstance(data, Path) else data, frames
    except BandgateError as error:
        for key, file in files.items():
            _rename(error, file, key)
        raise


def _location(written: str | dict[str, Any]) -> Path | Remote:
    keys = remote_keys(written, None, "")
    return Path(str(written)) if keys is None else validate(Remote, keys, lambda _: "")


def _is_query(table: object) -> bool:
    return isinstance(table, Mapping) and bool({"url", "query"} & table.keys())


def _frame_file(name: str, table: Any, store: Store) -> Path:
    """An Arrow file, in a cache entry that is addressed by its content."""
    if isinstance(table, pd.DataFrame):
        table = to_arrow(table)
    elif hasattr(table, "__arrow_c_stream__") and hasattr(table, "columns"):
        table = pa.table(table)
    else:
        raise BandgateError(
            f"{name}: it is a {type(table).__name__}. Give a DataFrame, the path of a table, or "
            "a mapping of `url` and `query`."
        )
    with store.scratch() as scratch:
        draft = scratch / name
        feather.write_feather(table, draft)
        inputs = {"name": name, "content": digest(draft)}
        ref = store.ensure("snapshot", inputs, lambda out: shutil.move(draft, out))
    return store.path(ref) / name


def read_table(location: str | PathLike[str], query: str | None = None) -> pd.DataFrame:
    """A file, an object store's URL, or a `query` on a database, read as the commands read it."""
    with local_table(location, query) as table:
        return read(Request(Path(table))).frame


@contextmanager
def _snapshot(
    table: Remote, run: object, *, fresh: bool = False, streamed: bool = False
) -> Iterator[Remote]:
    try:
        url = resolved(table.url)
    except BandgateError as error:
        raise BandgateError(f"{table}: {error}") from None
    store = Store(home(), not_before=time.time() - (RESUMED_WITHIN if run and not fresh else 0))
    inputs = {"url": without_secrets(url), "query": table.query, "run": run}

    def build(out: Path) -> None:
        _fetch(table, url, out / _FOLDER, streamed)

    with store.exclusive("remote", inputs, build) as ref:
        [file], resumable = (store.path(ref) / _FOLDER).iterdir(), False
        if ref.reused:
            log.info("Resuming with the rows that the interrupted run read. --fresh reads anew.")
        try:
            yield table.held_in(file)
        except BandgateError as error:
            _rename(error, file, str(table))
            raise
        except BaseException:
            resumable = bool(run)
            raise
        finally:
            if not resumable:
                store.discard(ref)


def _fetch(table: Remote, url: str, folder: Path, streamed: bool) -> None:
    """A driver's own error goes no further, not even as a cause: it may quote the URL."""
    is_store = scheme_of(url) in OBJECT_STORES
    if is_store == (table.query is not None):
        raise BandgateError(
            f"{table}: a database needs `query` or --query, and an object store "
            f"({', '.join(OBJECT_STORES)}) takes none. Correct the URL or the query."
        )
    log.info("Reading %s", table)
    folder.mkdir()
    try:
        if table.query is None:
            download(url, folder)
        else:
            write_result(query_batches(url, table.query), folder / table.name, streamed=streamed)
        return
    except BandgateError as error:
        problem = str(error)
    except Exception as error:  # each driver has errors of its own
        if is_disk_full(error):
            raise
        if str(error) in _INTERRUPTED:
            raise KeyboardInterrupt from None
        require_memory(error, table)
        cause = " ".join(str(getattr(error, "orig", error)).partition("\nQuery was:")[0].split())
        check = "the URL, the credentials and the " + ("endpoint" if is_store else "query")
        problem = f"it cannot be read ({scrubbed(cause, url)[:_LONGEST_CAUSE]}). Check {check}."
    raise BandgateError(f"{table}: {problem}")


def _rename(error: BandgateError, file: Path, name: str) -> None:
    """Make the error name the table as the user did, and not by its snapshot."""
    if isinstance(error, ColumnError):
        error.problems = {at: text.replace(str(file), name) for at, text in error.problems.items()}
    else:
        error.args = (str(error).replace(str(file), name),)
