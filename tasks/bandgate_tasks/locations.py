"""Where MLflow keeps its runs, worked out without importing it."""

import os
from pathlib import Path
from urllib.parse import urlsplit


def tracking_uri(home: Path) -> str:
    """`MLFLOW_TRACKING_URI`, or a SQLite file in the home."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{(home / 'mlflow.db').as_posix()}"


def is_server(uri: str) -> bool:
    """Whether `uri` is a tracking server, which has a UI and places artifacts itself."""
    return uri.startswith(("http://", "https://", "databricks"))


def artifact_root(home: Path) -> Path:
    """Where artifacts go when no server places them."""
    return home / "mlartifacts"


def without_credentials(uri: str) -> str:
    """`uri` as it may be printed: no user, password or query."""
    scheme, separator, rest = uri.partition("://")
    if not separator or not urlsplit(uri).netloc:
        return uri
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
