"""Finding the user's Prefect server, what a deployment keeps there, and losing it."""

import asyncio
import os
import socket
from pathlib import Path

import httpx
import pytest

from bandgate.core.errors import Unfinished
from bandgate_flows.prefect import api
from tests.tables import payments, write_study

pytestmark = pytest.mark.slow

PROFILES = """
active = "team"
[profiles.other]
PREFECT_API_URL = "http://127.0.0.1:1/api"
[profiles.team]
PREFECT_API_URL = "{url}"
"""


@pytest.fixture
def closed_url(workdir, monkeypatch):
    monkeypatch.setattr(os, "environ", {**os.environ, "PREFECT_PROFILES_PATH": "profiles.toml"})
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"http://127.0.0.1:{free.getsockname()[1]}/api"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("profiles.toml", PROFILES),
        (".env", "PREFECT_API_URL={url}"),
        ("prefect.toml", 'api.url = "{url}"'),
        ("pyproject.toml", '[tool.prefect.api]\nurl = "{url}"'),
    ],
    ids=lambda value: value[:8],
)
def test_the_server_is_the_one_that_prefect_would_use(closed_url, file, text):
    Path(file).write_text(text.format(url=closed_url))
    api.use_configured_server()

    assert os.environ["PREFECT_API_URL"] == closed_url


def test_an_empty_variable_overrides_the_profile(closed_url):
    Path("profiles.toml").write_text(PROFILES.format(url=closed_url))
    os.environ["PREFECT_API_URL"] = ""
    api.use_configured_server()

    assert not api.has_server()


def test_a_long_outage_ends_schedule_with_a_message(monkeypatch):
    from prefect.utilities.services import critical_service_loop

    from bandgate_flows.prefect import schedule

    async def poll():
        raise httpx.ConnectError("refused")

    async def start(_):
        async with asyncio.TaskGroup() as loops:
            loops.create_task(critical_service_loop(poll, interval=0))

    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(schedule.Runner, "start", start)
    monkeypatch.setattr(schedule.signal, "signal", lambda *_: None)
    with pytest.raises(Unfinished, match="stopped answering"):
        schedule.serve([])


def test_a_worker_looks_for_the_champion_in_the_schedulers_registry(workdir, monkeypatch):
    from bandgate_flows import deployed
    from bandgate_flows.prefect import schedule

    worker = dict(os.environ)
    monkeypatch.setattr(os, "environ", worker | {"MLFLOW_REGISTRY_URI": "sqlite:///registry.db"})
    [plan] = schedule.plan([write_study(payments(50), arms=None)], "pool", "UTC")

    monkeypatch.setattr(os, "environ", worker)
    for step in ("_print_progress", "name_run", "_run"):
        monkeypatch.setattr(deployed, step, lambda *_: None)
    deployed.deployed.fn(**plan.deployment.parameters)
    assert worker["MLFLOW_REGISTRY_URI"] == "sqlite:///registry.db"
