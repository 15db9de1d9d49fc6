"""Deleting the ungated models that no command could promote any more."""

from collections.abc import Iterator
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModel
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from bandgate.steps.publish import UNGATED
from bandgate_tasks.locations import tracking_uri
from bandgate_tasks.mlflow_client import open_client, plain_errors
from bandgate_tasks.registry.versions import DIGEST, INITIAL, REGISTERED, SHIPPED, latest_run


def prune_ungated(home: Path, before: float, *, dry_run: bool) -> int:
    """Delete those logged before that time, and count them. A study under way is left alone."""
    client = open_client(home)
    with plain_errors(home):
        old = [
            model
            for experiment in client.search_experiments()
            for model in _unpromotable(client, experiment.experiment_id, experiment.name)
            if model.creation_timestamp < before * 1000
        ]
        for model in () if dry_run else old:
            client.delete_logged_model(model.model_id)  # first, so that no run takes it up again
            get_artifact_repository(model.artifact_location, tracking_uri(home)).delete_artifacts()
    return len(old)


def _unpromotable(client: MlflowClient, experiment: str, study: str) -> Iterator[LoggedModel]:
    ungated = list(_ungated(client, experiment))
    if not ungated or client.search_runs([experiment], "attributes.status = 'RUNNING'"):
        return
    latest = {tag: latest_run(client, study, tag) for tag in (INITIAL, SHIPPED)}
    wanted = {run.data.tags[tag] for tag, run in latest.items() if run}
    # Release 0.1.0 did not tag what it registered, and knew no other registry.
    beside_the_runs = MlflowClient(client.tracking_uri, registry_uri=client.tracking_uri)
    for model in ungated:
        if DIGEST not in model.tags or REGISTERED in model.tags or model.model_id in wanted:
            continue
        if not beside_the_runs.search_model_versions(f"tags.{DIGEST} = '{model.tags[DIGEST]}'"):
            yield model


def _ungated(client: MlflowClient, experiment: str) -> Iterator[LoggedModel]:
    token = None
    while True:
        only = f"tags.verdict = '{UNGATED}'"
        page = client.search_logged_models([experiment], only, page_token=token)
        yield from page
        if not (token := page.token):
            return
