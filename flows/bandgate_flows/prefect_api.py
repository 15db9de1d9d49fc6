"""Reaching a Prefect server: the user's, or a temporary one that ends with the process."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from bandgate.errors import BandgateError
from bandgate.progress import log
from bandgate_tasks.environment import set_defaults
from bandgate_tasks.locations import without_credentials

_QUIET = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}
_TEMPORARY = {
    # Prefect's 20 s is too short for a first start on a busy machine.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_CLIENT_MAX_RETRIES": "2",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    # The server stops before it has stored every event, and would say so at length.
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_INTERNAL_LOGGING_LEVEL": "CRITICAL",
}


def connect(home: Path) -> None:
    """Make sure that a server answers. Call it before anything imports Prefect."""
    set_defaults(_QUIET)
    if url := os.environ.get("PREFECT_API_URL"):
        _require_answer(url)
    else:
        _start_temporary_server(home)


def _require_answer(url: str) -> None:
    from prefect import get_client

    with get_client(sync_client=True, httpx_settings={"timeout": 10}) as client:
        error = client.api_healthcheck()
    if error is not None:
        raise BandgateError(
            f"PREFECT_API_URL is {without_credentials(url)}, but no Prefect server answers there "
            f"({type(error).__name__}). Start it, or unset the variable to run without one."
        )


def _start_temporary_server(home: Path) -> None:
    log.info("Starting Prefect's temporary server")
    set_defaults(_TEMPORARY | {"PREFECT_HOME": str(home / "prefect")})
    # Two servers that create one database at the same time break each other's migrations.
    with FileLock(home / "prefect.lock"):
        from prefect import get_client

        with ThreadPoolExecutor(1, initializer=_shield_children) as starter:
            starter.submit(get_client, sync_client=True).result()


def _shield_children() -> None:
    """Keep the terminal's signals from processes that this thread starts.

    Ctrl-C reaches the whole process group. If it stopped the server first, the flow would spend
    minutes trying to tell it so.
    """
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP})
