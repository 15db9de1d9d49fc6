"""Serving the MLflow UI on the store in use."""

import contextlib
import os
import socket
import subprocess
import sys
import time
import webbrowser
from collections.abc import Iterator
from pathlib import Path

from bandgate.core.errors import BandgateError
from bandgate.core.log import log
from bandgate_tasks import children
from bandgate_tasks.locations import (
    artifact_root,
    is_server,
    registry_uri,
    tracking_uri,
    without_credentials,
)
from bandgate_tasks.relocation import follow_move

_HOST = "127.0.0.1"


def how_to_open(home: Path) -> str:
    """The tracking server's address, or the command that serves the UI."""
    uri = tracking_uri(home)
    return without_credentials(uri) if is_server(uri) else "run `bandgate ui`"


def open_ui(home: Path, port: int) -> None:
    """Show the UI's address. Unless a tracking server has one, serve it until interrupted."""
    uri = tracking_uri(home)
    if is_server(uri):
        _show(without_credentials(uri))
        return
    _require_free(port)
    follow_move(home)
    log.info("Starting MLflow on %s", without_credentials(uri))
    log_file = home / "mlflow-ui.log"
    with _server(uri, home, port, log_file) as server, contextlib.suppress(KeyboardInterrupt):
        while server.poll() is None and not _is_listening(port):
            time.sleep(0.2)
        if server.poll() is None:
            _show(f"http://{_HOST}:{port}")
            log.info("Press Ctrl-C to stop it")
        if server.wait():
            raise BandgateError(f"MLflow stopped with an error. See {log_file} for the cause.")


@contextlib.contextmanager
def _server(uri: str, home: Path, port: int, log_file: Path) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", _HOST, "--port", str(port)]
    environment = os.environ | {
        # In the environment, a database's password stays out of the list of processes.
        "MLFLOW_BACKEND_STORE_URI": uri,
        "MLFLOW_ARTIFACTS_DESTINATION": str(artifact_root(home)),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    if not is_server(registry := registry_uri(home)):
        environment["MLFLOW_REGISTRY_STORE_URI"] = registry
    with log_file.open("wb") as output:
        server = subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield server
    finally:
        # MLflow's command runs the web server as its own child, and does not pass signals on.
        children.terminate_with_descendants(server)
        server.wait()


def _require_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError):
        raise BandgateError(
            f"Port {port} is in use or not allowed. Choose another with --port."
        ) from None


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _show(url: str) -> None:
    print(f"MLflow: {url}", flush=True)
    if sys.stdout.isatty():
        webbrowser.open(url)
