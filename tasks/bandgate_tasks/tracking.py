"""The record of a study in MLflow: one parent run, and a child for every fit.

Only the flow's own process writes here, through a client and explicit run ids, because MLflow's
active run does not follow a task into another thread or process.
"""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

from bandgate.errors import BandgateError
from bandgate.judge.results import Verdict
from bandgate.outputs import Outputs
from bandgate.steps.fitting import Fit
from bandgate.steps.preparing import Sources
from bandgate.study import Study
from bandgate_tasks import entries
from bandgate_tasks.entries import Entries
from bandgate_tasks.locations import artifact_root, is_server, tracking_uri, without_credentials

_DIGEST_LENGTH = 32  # MLflow allows 36 characters; the tag data_sha256 holds all of them
_OPENS_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}  # not on LLM traces


class Tracker:
    """A started parent run, in the experiment that bears the study's name."""

    def __init__(self, home: Path, study: Study) -> None:
        uri = tracking_uri(home)
        try:
            # Two processes that create one SQLite store at the same time break its migrations.
            with FileLock(home / "mlflow.lock"):
                self._client = MlflowClient(uri)
                self._experiment = self._open_experiment(home, study.name, uri)
            name = f"{study.name} {time.strftime('%Y-%m-%d %H:%M:%S')}"
            self.run_id = self._start(name, entries.of_study(study))
        except BandgateError:
            raise
        except Exception as error:
            raise BandgateError(
                f"MLflow at {without_credentials(uri)} cannot be used ({type(error).__name__}). "
                "Start it, or correct or unset MLFLOW_TRACKING_URI."
            ) from error
        self._study = study
        self._children: dict[str, str] = {}

    def log_sources(self, sources: Sources) -> None:
        """Name the tables and their hashes. No row leaves the machine."""
        roles = ("data", "test", "target")
        tables = [(getattr(self._study, role), getattr(sources, role)) for role in roles]
        inputs = [
            DatasetInput(
                Dataset(path.name, digest[:_DIGEST_LENGTH], "local", json.dumps({"uri": str(path)}))
            )
            for path, digest in tables
            if path and digest
        ]
        self._client.log_inputs(self.run_id, inputs)

    def log_fit(self, fit: Fit) -> None:
        """Add a child run, for a reused fit too."""
        child = self._start(fit.job.title, entries.of_fit(fit), parent=self.run_id)
        self._client.set_terminated(child, "FAILED" if fit.failure else "FINISHED")
        self._children[fit.job.title] = child

    def finish(self, verdict: Verdict, fits: Sequence[Fit], outputs: Outputs) -> None:
        """Record the verdict, rejected data included, and end the run."""
        for fit in fits:
            self._log(self._children[fit.job.title], entries.of_test_result(fit, verdict))
        self._log(self.run_id, entries.of_verdict(verdict))
        self._end("FINISHED", outputs)

    def abort(self, error: BaseException, outputs: Outputs) -> None:
        """End the run as crashed or interrupted, without the error's text: it may quote a cell."""
        self._log(self.run_id, Entries(tags={"error": type(error).__name__}))
        self._end("FAILED" if isinstance(error, Exception) else "KILLED", outputs)

    def _open_experiment(self, home: Path, name: str, uri: str) -> str:
        if (experiment := self._client.get_experiment_by_name(name)) is None:
            location = None if is_server(uri) else artifact_root(home).as_uri()
            return self._client.create_experiment(name, location, _OPENS_ON_RUNS)
        if experiment.lifecycle_stage != "active":
            raise BandgateError(
                f"The MLflow experiment {name!r} was deleted, and its name cannot be used again. "
                f"Rename the study, or run `mlflow experiments restore -x "
                f"{experiment.experiment_id}` on {without_credentials(uri)}."
            )
        return experiment.experiment_id

    def _start(self, name: str, batch: Entries, parent: str | None = None) -> str:
        tags = {"mlflow.parentRunId": parent} if parent else {}
        run_id = self._client.create_run(self._experiment, tags=tags, run_name=name).info.run_id
        self._log(run_id, batch)
        return run_id

    def _log(self, run_id: str, batch: Entries) -> None:
        now = int(time.time() * 1000)
        curves = {key: {0: value} for key, value in batch.metrics.items()} | dict(batch.curves)
        self._client.log_batch(
            run_id,
            metrics=[
                Metric(key, value, now, step)
                for key, curve in curves.items()
                for step, value in curve.items()
                if value is not None
            ],
            params=[Param(key, value) for key, value in batch.params.items()],
            tags=[RunTag(key, value) for key, value in batch.tags.items() if value is not None],
        )

    def _end(self, status: str, outputs: Outputs) -> None:
        for path in outputs.present():
            if path.is_dir():
                self._client.log_artifacts(self.run_id, str(path), path.name)
            else:
                self._client.log_artifact(self.run_id, str(path))
        self._client.set_terminated(self.run_id, status)
