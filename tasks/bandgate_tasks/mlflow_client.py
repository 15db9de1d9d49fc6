"""Opening MLflow's store, and saying plainly when it cannot be used."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient

from bandgate.core.errors import BandgateError, is_disk_full
from bandgate_tasks.locations import (
    Unreachable,
    local_store,
    registry_uri,
    require_usable,
    sqlite_uri,
    tracking_uri,
)
from bandgate_tasks.relocation import follow_move
from bandgate_tasks.startup import importing


def open_client(home: Path) -> MlflowClient:
    """A client for the runs and the registry in use."""
    uri, registry = tracking_uri(home), registry_uri(home)
    require_usable(home)
    # Two processes that create one SQLite store at the same time break its migrations.
    # MLflow imports a store's code when it first opens one.
    with plain_errors(home), FileLock(home / "mlflow.lock"), importing():
        follow_move(home)
        if uri == sqlite_uri(local_store(home)) and not local_store(home).exists():
            _create(local_store(home))
        client = MlflowClient(uri, registry_uri=registry)
        if registry != uri:
            client.search_registered_models(max_results=1)  # which creates its tables
        return client


@contextmanager
def plain_errors(home: Path) -> Iterator[None]:
    """Raise `Unreachable` for any failure of MLflow's, whose own text may hold a password."""
    try:
        yield
    except BandgateError:
        raise
    except Exception as error:
        if is_disk_full(error):
            raise
        raise Unreachable(tracking_uri(home), error, registry=registry_uri(home)) from None


def _create(store: Path) -> None:
    """The store appears whole or not at all: MLflow cannot open one that is half migrated."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        migrated, draft = Path(scratch) / store.name, store.with_suffix(".draft")
        MlflowClient(sqlite_uri(migrated))
        shutil.copyfile(migrated, draft)
    draft.replace(store)
