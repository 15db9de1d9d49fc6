"""Where MLflow keeps its runs, worked out without importing it."""

import os
from pathlib import Path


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
    address, _, query = uri.partition("?")
    scheme, separator, rest = address.partition("://")
    if "@" in query:  # either the password or the query holds a stray character
        return f"{scheme}{separator}..."
    return f"{scheme}{separator}{rest.rpartition('@')[2]}"
