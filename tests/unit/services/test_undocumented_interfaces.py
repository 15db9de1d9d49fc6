"""What bandgate uses of Prefect and MLflow that has no public equivalent. Each test names one."""

import inspect
from importlib import metadata

import pytest

from bandgate_tasks import run_data
from tests.unit.report.verdicts import verdict_of

pytestmark = pytest.mark.slow


def test_prefect_gives_the_resources_related_to_a_run():
    from prefect.events.related import related_resources_from_run_context

    assert inspect.iscoroutinefunction(related_resources_from_run_context)
    inspect.signature(related_resources_from_run_context).bind("client")


def test_mlflow_s_ui_knows_the_tags_of_shared_views():
    (prefix,) = {tag.rpartition(".")[0] for tag in run_data.saved_views(verdict_of("adopt"))}
    ui = metadata.distribution("mlflow").locate_file("mlflow/server/js/build/static/js")
    assert any(prefix.encode() in script.read_bytes() for script in ui.glob("*.js")), prefix


def test_mlflow_s_artifact_repository_can_delete_a_model_s_files(tmp_path):
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    (tmp_path / "MLmodel").touch()
    get_artifact_repository(tmp_path.as_uri(), "sqlite://").delete_artifacts()
    assert not (tmp_path / "MLmodel").exists()
