"""Finding the user's Prefect server, if there is one."""

import os
import re
from contextlib import suppress
from pathlib import Path

from bandgate.core.errors import BandgateError
from bandgate.core.log import log
from bandgate_tasks.environment import set_defaults
from bandgate_tasks.locations import without_credentials
from bandgate_tasks.startup import importing

_QUIET = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_INTERNAL_LOGGING_LEVEL": "CRITICAL",
}
_SETTINGS = (".env", "prefect.toml", "pyproject.toml")
_TIMEOUT_SECONDS = 10
_REFUSED = (401, 403)


def has_server() -> bool:
    """Whether the user has named a Prefect server."""
    return bool(os.environ.get("PREFECT_API_URL"))


def use_configured_server() -> None:
    """Name the server of Prefect's active profile or settings files, unless one is named already.

    Prefect resolves them itself, but takes seconds to import, so only if a file may hold a URL.
    """
    folder = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    profiles = os.environ.get("PREFECT_PROFILES_PATH") or folder / "profiles.toml"
    if "PREFECT_API_URL" in os.environ or not any(map(_may_name_a_server, [profiles, *_SETTINGS])):
        return
    set_defaults(_QUIET)
    from prefect.settings import Settings

    if url := Settings().api.url:
        os.environ["PREFECT_API_URL"] = url


def _may_name_a_server(file: str | Path) -> bool:
    with suppress(OSError):
        if Path(file).is_file():
            text = Path(file).read_text("utf-8", "replace").lower()
            is_prefects = Path(file).name != "pyproject.toml" or "tool.prefect" in text
            return is_prefects and bool(re.search(r"prefect_api_url|\bapi\b|profiles_path", text))
    return False


def choose_server(home: Path) -> None:
    """Keep the named server, or else name a configured one that answers. Profiles outlive servers.

    Call it before anything imports Prefect.
    """
    set_defaults(_QUIET)
    if has_server():
        return
    use_configured_server()
    try:
        if has_server():
            return require_server()
    except BandgateError as error:
        log.warning("warning: doing without the server in Prefect's settings. %s", error)
        del os.environ["PREFECT_API_URL"]
    set_defaults({"PREFECT_HOME": str(home / "prefect")})  # which Prefect's import would create


def require_server() -> None:
    """Make sure that the user's server answers. Call it before anything imports Prefect."""
    set_defaults(_QUIET)
    with importing():
        import httpx
        from prefect import get_client

    where = f"PREFECT_API_URL is {without_credentials(os.environ['PREFECT_API_URL'])}"
    try:
        with get_client(sync_client=True, httpx_settings={"timeout": _TIMEOUT_SECONDS}) as client:
            client.hello()
    except Exception as error:
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in _REFUSED:
            remedy = (
                "Run `prefect cloud login`, or set PREFECT_API_KEY."
                if is_cloud()
                else "Set PREFECT_API_AUTH_STRING to the server's user:password."
            )
            raise BandgateError(f"{where}, which refuses the credentials. {remedy}") from None
        raise BandgateError(
            f"{where}, but no Prefect server answers there ({type(error).__name__}). Start it, "
            "or unset that setting to run without one."
        ) from None


def is_cloud() -> bool:
    """Whether the server is Prefect Cloud."""
    from prefect.settings import get_current_settings

    return get_current_settings().connected_to_cloud
