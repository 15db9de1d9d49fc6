"""What a Prefect server is told about a run: its name, its progress and its verdict."""

import asyncio
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from prefect import get_client, runtime
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterKey
from prefect.client.schemas.sorting import ArtifactSort
from prefect.events import Event, Resource
from prefect.events.clients import get_events_client
from prefect.events.related import related_resources_from_run_context
from prefect.logging.handlers import APILogHandler

from bandgate.core.digests import fingerprint
from bandgate.core.log import log
from bandgate.gate.verdict import Verdict
from bandgate.report.text import summary
from bandgate_flows.prefect.api import is_cloud
from bandgate_tasks.locations import without_credentials

VERDICT_CHANGED = "bandgate.verdict.changed"
COLUMNS = 74  # what a block of code shows in Prefect's UI without scrolling


def run_name(study: str) -> str:
    """A flow run's name, in place of Prefect's two random words."""
    return f"{study} {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"


def name_run(study: str) -> None:
    """Name the current flow run after its study, unless it already is."""
    with _optional("the run's name"), get_client(sync_client=True) as client:
        if not client.read_flow_run(runtime.flow_run.id).name.startswith(f"{study} "):
            client.set_flow_run_name(runtime.flow_run.id, run_name(study))


@contextmanager
def shown_in_prefect(study: str) -> Iterator[None]:
    """Name the current flow run after its study, and copy the block's progress to its log."""
    name_run(study)
    handler = _RunLog(runtime.flow_run.id)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        handler.flush()


def show_verdict(study: str, verdict: Verdict) -> None:
    """Attach the verdict and a link to MLflow to the flow run, and announce a change."""
    link = mlflow_link(verdict)
    with _optional("the verdict"):
        key = _artifact_key(study)
        # The event goes first: if storing fails, it is sent again rather than never.
        if (announced := _last_announced(key)) != verdict.verdict:
            with _optional("that the verdict changed, so no automation hears of it yet"):
                asyncio.run(_deliver(_change(study, verdict, announced, link)))
                announced = verdict.verdict
        heading = f"[Open the run in MLflow](<{link}>)\n\n" if link else ""
        page = heading + code_block(summary(verdict, COLUMNS))
        attach(page, key, description=verdict.verdict, decision=announced or "")


def mlflow_link(verdict: Verdict) -> str | None:
    """The run's page in MLflow's UI, if a server shows it."""
    address = os.environ.get("BANDGATE_MLFLOW_UI_URL") or os.environ.get("MLFLOW_TRACKING_URI", "")
    if not (address.startswith(("http://", "https://")) and verdict.mlflow_run_id):
        return None
    return f"{without_credentials(address).rstrip('/')}/#/runs/{verdict.mlflow_run_id}"


def attach(markdown: str, key: str | None, description: str, **facts: str) -> None:
    """Store a Markdown artifact on the current flow run. `facts` are for programs to read."""
    artifact = ArtifactCreate(
        type="markdown",
        key=key,
        description=description,
        data=markdown,
        metadata_=facts,
        flow_run_id=runtime.flow_run.id,
    )
    with get_client(sync_client=True) as client:
        client.create_artifact(artifact)


def code_block(text: str) -> str:
    """Markdown that shows `text` as it is, between fences that nothing in it can close."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


class _RunLog(APILogHandler):
    """Sends to one flow run's log, from any thread, task or subflow."""

    def __init__(self, flow_run_id: str) -> None:
        super().__init__()
        self._flow_run_id = flow_run_id

    def emit(self, record: logging.LogRecord) -> None:
        record.flow_run_id = self._flow_run_id
        super().emit(record)


@contextmanager
def _optional(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("warning: Prefect could not be told %s (%s).", what, type(error).__name__)


def _artifact_key(study: str) -> str:
    """Prefect keeps the artifacts of one key as a history. A key holds only a-z, 0-9 and dashes."""
    words = re.findall("[a-z0-9]+", study.lower())
    if "-".join(words) != study:
        words.append(fingerprint(study)[:8])
    return "-".join(["verdict", *words])


def _last_announced(key: str) -> str | None:
    with get_client(sync_client=True) as client:
        earlier = client.read_artifacts(
            artifact_filter=ArtifactFilter(key=ArtifactFilterKey(any_=[key])),
            sort=ArtifactSort.CREATED_DESC,
            limit=1,
        )
    return ((earlier[0].metadata_ or {}).get("decision") or None) if earlier else None


def _change(study: str, verdict: Verdict, previous: str | None, link: str | None) -> Event:
    resource = {
        "prefect.resource.id": f"bandgate.study.{study}",
        "prefect.resource.name": study,
        "bandgate.verdict": verdict.verdict,
    }
    payload = {
        "study": study,
        "previous": previous,
        **verdict.model_dump(
            mode="json", include={"verdict", "baseline", "challenger", "lift", "mlflow_run_id"}
        ),
        "mlflow_url": link,
    }
    return Event(event=VERDICT_CHANGED, resource=Resource(resource), payload=payload)


async def _deliver(event: Event) -> None:
    """Or else raise. `emit_event` loses an event in silence if no websocket opens."""
    async with get_client() as client:
        event.related = await related_resources_from_run_context(client)
        if is_cloud():  # which Prefect's own client reaches only by websocket
            async with get_events_client(reconnection_attempts=3) as events:
                await events.emit(event)
        else:
            await client.request("POST", "/events", json=[event.model_dump(mode="json")])
