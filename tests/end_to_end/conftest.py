import json
import shutil
from pathlib import Path

import pytest

from tests.end_to_end.prefect_server import serving


@pytest.fixture(scope="session")
def prefect_home(tmp_path_factory):
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture(scope="session")
def prefect_url(prefect_home):
    """One real Prefect server for all tests, since each start takes many seconds."""
    with serving(prefect_home) as url:
        yield url


@pytest.fixture(scope="session")
def empty_mlflow_store(tmp_path_factory):
    from mlflow import MlflowClient

    store = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    MlflowClient(f"sqlite:///{store}").search_experiments()
    return store


@pytest.fixture
def with_prefect(prefect_url, monkeypatch):
    """Commands run as flows on the shared server."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)


@pytest.fixture
def services(workdir, empty_mlflow_store):
    """A home whose MLflow store is new but already migrated."""
    (workdir / ".bandgate").mkdir()
    shutil.copy(empty_mlflow_store, workdir / ".bandgate")


@pytest.fixture
def mlflow(workdir):
    from mlflow import MlflowClient

    class Runs:
        @property
        def client(self):
            return MlflowClient(f"sqlite:///{workdir}/.bandgate/mlflow.db")

        def where(self, condition):
            experiments = [each.experiment_id for each in self.client.search_experiments()]
            return self.client.search_runs(experiments, condition)

        def children(self, run_id):
            return self.where(f"tags.mlflow.parentRunId = '{run_id}'")

        def artifacts(self, run_id):
            return {artifact.path for artifact in self.client.list_artifacts(run_id)}

    return Runs()


@pytest.fixture
def run(bandgate, services):
    """Run a study, and return the command's result with the verdict that it printed."""

    def run(study, *flags):
        result = bandgate("run", study, "--out", "out", "--json", *flags)
        assert result.code not in (1, 2), result.err
        verdict = json.loads(result.out)
        assert verdict == json.loads(Path("out/verdict.json").read_text())
        return result, verdict

    return run
