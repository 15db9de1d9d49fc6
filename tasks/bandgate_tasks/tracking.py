"""The record of a study in MLflow: one parent run, and a child for every fit.

Only the flow's own process writes here, through a client and explicit run ids, because MLflow's
active run does not follow a task into another thread or process.
"""

import json
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

from bandgate.core.errors import BandgateError, is_disk_full
from bandgate.core.log import log
from bandgate.gate.verdict import Verdict
from bandgate.pipeline import Observer
from bandgate.steps.fit import Fit
from bandgate.steps.load import Sources
from bandgate.steps.outputs import STUDY, Outputs
from bandgate.study import Study
from bandgate.study.files import dump_study
from bandgate.study.remote import TABLES, Remote
from bandgate_tasks import run_data
from bandgate_tasks.locations import (
    Unreachable,
    artifact_root,
    is_server,
    require_answer,
    tracking_uri,
    without_credentials,
)
from bandgate_tasks.mlflow_client import open_client, plain_errors
from bandgate_tasks.run_data import Entries

_DIGEST_LENGTH = 32  # MLflow allows 36 characters; the tag data_sha256 holds all of them
_OPENS_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}  # not on LLM traces
_FLOW_RUN, _HEARTBEAT, _PARENT = "prefect_flow_run", "heartbeat", "mlflow.parentRunId"
_HEARTBEAT_EVERY, _SILENT_TOO_LONG = 60, 15 * 60  # seconds


class Tracker(Observer):
    """A started parent run, in the experiment that bears the study's name.

    If MLflow goes down, what it misses is kept, and sent when the run finishes.
    """

    run_id: str

    def __init__(self, home: Path, study: Study, flow_run: str) -> None:
        self._home, self._study, self._flow_run = home, study, flow_run
        self._client = open_client(home)
        self._children: dict[str, str] = {}
        self._unsent: deque[Callable[[], object]] = deque()
        self._ended = threading.Event()
        with plain_errors(home):
            with FileLock(home / "mlflow.lock"):
                self._experiment = self._open_experiment(home, study.name, tracking_uri(home))
            self._client.search_logged_models([self._experiment], max_results=1)  # new in MLflow 3
            self.run_id = self._start(f"{study.name} {time.strftime('%Y-%m-%d %H:%M:%S')}")
            self._log(self.run_id, run_data.of_study(study))
            self._try_artifact_store()
        threading.Thread(target=self._beat, daemon=True).start()

    def started(self, sources: Sources) -> None:
        """Name the tables and their hashes. No row leaves the machine."""
        tables = [(getattr(self._study, role), getattr(sources, role)) for role in TABLES]
        inputs = [_dataset(table, digest) for table, digest in tables if table and digest]
        self._send(lambda: self._client.log_inputs(self.run_id, inputs))

    def fitted(self, fit: Fit) -> None:
        """Add a child run, for a reused fit too."""
        title, batch = fit.job.title, run_data.of_fit(fit)

        def send() -> None:
            if title not in self._children:
                self._children[title] = self._start(title, parent=self.run_id)
            self._log(self._children[title], batch)
            status = "FAILED" if fit.failure else "FINISHED"
            self._client.set_terminated(self._children[title], status)

        self._send(send)

    def finish(self, verdict: Verdict, fits: Sequence[Fit], outputs: Outputs) -> None:
        """Record the verdict, rejected data included, and end the run."""
        require_answer(tracking_uri(self._home))
        self._catch_up()
        results = {self._children[f.job.title]: run_data.of_test_result(f, verdict) for f in fits}
        results[self.run_id] = run_data.of_verdict(verdict)
        with plain_errors(self._home):
            for run_id, batch in results.items():
                self._log(run_id, batch)
            for key, view in run_data.saved_views(verdict).items():
                self._client.set_experiment_tag(self._experiment, key, view)
            self._upload(outputs)
            self._end("FINISHED")

    def abort(self, error: BaseException, outputs: Outputs) -> None:
        """End the run as crashed or interrupted, without the error's text: it may quote a cell."""
        self._ended.set()
        require_answer(tracking_uri(self._home))
        with plain_errors(self._home):
            self._log(self.run_id, Entries(tags={"error": type(error).__name__}))
            self._end("FAILED" if isinstance(error, Exception) else "KILLED")
            self._upload(outputs)

    def _try_artifact_store(self) -> None:
        """Upload the study now, so that a store that takes no file stops the run at its start."""
        uri, place = tracking_uri(self._home), self._client.get_run(self.run_id).info.artifact_uri
        try:
            self._client.log_text(self.run_id, dump_study(self._study), STUDY)
        except Exception as error:
            self._client.set_tag(self.run_id, "error", type(error).__name__)
            self._end("FAILED")
            if is_disk_full(error):
                raise
            remedy = f"No file can be stored at {without_credentials(place)}. Check the access."
            raise Unreachable(uri, error, remedy) from None
        if place.startswith(("file:", "/")) and not uri.startswith(("sqlite:", "file:")):
            log.warning(
                "warning: MLflow's runs are shared, but their models go to this machine's disk. "
                "For other machines to load them, set MLFLOW_TRACKING_URI to an `mlflow server` "
                "that serves the artifacts."
            )

    def _send(self, request: Callable[[], object]) -> None:
        self._unsent.append(request)
        if len(self._unsent) == 1:
            try:
                self._catch_up()
            except Unreachable:
                log.warning("warning: MLflow does not answer. It will be tried again at the end.")

    def _catch_up(self) -> None:
        with plain_errors(self._home):
            while self._unsent:
                self._unsent[0]()
                self._unsent.popleft()

    def _beat(self) -> None:
        while not self._ended.wait(_HEARTBEAT_EVERY):
            with suppress(Exception):
                self._client.set_tag(self.run_id, _HEARTBEAT, str(int(time.time())))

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

    def _start(self, name: str, parent: str | None = None) -> str:
        tags = {_FLOW_RUN: self._flow_run} | ({_PARENT: parent} if parent else {})
        return self._client.create_run(self._experiment, tags=tags, run_name=name).info.run_id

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

    def _upload(self, outputs: Outputs) -> None:
        for path in outputs.present():
            if path.is_dir():
                self._client.log_artifacts(self.run_id, str(path), path.name)
            else:
                self._client.log_artifact(self.run_id, str(path))

    def _end(self, status: str) -> None:
        self._ended.set()
        half_logged = f"attributes.status = 'RUNNING' and tags.{_PARENT} = '{self.run_id}'"
        for child in self._client.search_runs([self._experiment], half_logged):
            self._client.set_terminated(child.info.run_id, "KILLED")
        self._client.set_terminated(self.run_id, status)


def _dataset(table: Path | Remote, digest: str) -> DatasetInput:
    """A query's text is in the run's study.yaml."""
    kind = "local" if isinstance(table, Path) else "remote"
    source = json.dumps({"uri": str(table)})
    return DatasetInput(Dataset(table.name, digest[:_DIGEST_LENGTH], kind, source))


def end_abandoned(home: Path, study: str, flow_runs: Collection[str]) -> None:
    """End the study's runs that belong to these dead flow runs, or have long been silent.

    Silence is all that shows the death of a run in another home, such as a CI job's.
    """
    client = open_client(home)
    with plain_errors(home):
        if (experiment := client.get_experiment_by_name(study)) is None:
            return
        running = client.search_runs([experiment.experiment_id], "attributes.status = 'RUNNING'")
        ours = [run for run in running if _FLOW_RUN in run.data.tags]
        heard = {
            run.data.tags[_FLOW_RUN]
            for run in ours
            if time.time() - float(run.data.tags.get(_HEARTBEAT, run.info.start_time / 1000))
            < _SILENT_TOO_LONG
        }
        for run in ours:
            if run.data.tags[_FLOW_RUN] not in heard.difference(flow_runs):
                client.set_tag(run.info.run_id, "error", "Abandoned")
                client.set_terminated(run.info.run_id, "KILLED")
