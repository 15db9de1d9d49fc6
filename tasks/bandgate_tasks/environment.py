"""Settings that Prefect, MLflow and Great Expectations read from the environment at import."""

import os
import re
from urllib.parse import unquote

NO_TELEMETRY = {
    "DO_NOT_TRACK": "true",  # MLflow ignores "1"
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}

# With MLflow's own retry settings, one call to a stopped server blocks for four minutes.
FAIL_FAST = {
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}

QUIET_MLFLOW = {
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # it logs the traceback of each error that it raises
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def configure_libraries() -> None:
    """Turn telemetry off and make MLflow brief, except where the user has set otherwise."""
    set_defaults(NO_TELEMETRY | FAIL_FAST | QUIET_MLFLOW)
    _move_password_out_of_address()


def set_defaults(variables: dict[str, str]) -> None:
    """Set each variable that is not set yet."""
    for name, value in variables.items():
        os.environ.setdefault(name, value)


def _move_password_out_of_address() -> None:
    """MLflow quotes a server's whole address in its errors, which Prefect then logs."""
    address = os.environ.get("MLFLOW_TRACKING_URI", "")
    if found := re.fullmatch(r"(https?://)([^:/]*):([^/]*)@(.*)", address):
        scheme, user, password, rest = found.groups()
        os.environ["MLFLOW_TRACKING_URI"] = scheme + rest
        os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(user)
        os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(password)
