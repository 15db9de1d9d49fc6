"""Turning studies into Prefect deployments, and serving them."""

import asyncio
import os
import re
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from zoneinfo import ZoneInfo

import httpx
from prefect import get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.types import BANNED_CHARACTERS
from prefect.types.entrypoint import EntrypointType

from bandgate.core.errors import BandgateError, Unfinished, suggest
from bandgate.core.log import log
from bandgate.state.home import home
from bandgate.steps.load import open_study
from bandgate.study import Study
from bandgate.study.files import study_file
from bandgate_flows.deployed import deployed
from bandgate_flows.prefect.cron import next_time
from bandgate_tasks.environment import NO_TELEMETRY, set_defaults
from bandgate_tasks.locations import without_credentials

# Prefect's client also puts a name in URLs as it is, and takes one in .py for a file's.
_UNUSABLE = [*BANNED_CHARACTERS, "?", "#"]
_UNUSABLE_NAME = re.compile(rf"[{re.escape(''.join(_UNUSABLE))}\x00-\x1f\x7f]|\.py$|^\.\.?$")


@dataclass(frozen=True, slots=True)
class Plan:
    """A deployment that is checked but not yet registered, and in words when it will run."""

    deployment: RunnerDeployment
    timing: str


def plan(paths: Sequence[Path], pool: str | None, time_zone: str) -> list[Plan]:
    """Check every study, so that a mistake in one registers none."""
    zone = _zone(time_zone)
    files: dict[str, Path] = {}
    plans = []
    for path in map(study_file, paths):
        study = _open_isolated(path)
        _require_usable_name(study.name, path, files)
        files[study.name] = path
        timing = _timing(study, path, zone)
        plans.append(Plan(_deployment(study, path, pool, zone), timing))
    return plans


def register(plans: Sequence[Plan], pool: str) -> None:
    """Register the deployments for a work pool's workers."""
    with get_client(sync_client=True) as client:
        pools = [each.name for each in client.read_work_pools()]
    if pool not in pools:
        hint = f" {suggest(pool, pools)}" if pools else ""
        raise BandgateError(
            f"The Prefect server has no work pool {pool!r}.{hint} "
            "`prefect work-pool create NAME --type process` makes one."
        )
    for each in plans:
        each.deployment.apply()
        print(f"{each.deployment.name}: {each.timing}")
    log.info("Registered. A worker of the pool runs them: prefect worker start --pool %s", pool)


def serve(plans: Sequence[Plan]) -> None:
    """Run the deployments here until a signal comes. Then cancel their runs, and pause them."""
    set_defaults({"PYTHONSAFEPATH": "1"})  # or a run would take a local mlflow.py for MLflow
    runner = Runner(name="bandgate")
    for each in plans:
        runner.add_deployment(each.deployment)
        print(f"{each.deployment.name}: {each.timing}", flush=True)
    log.info("Serving. Press Ctrl-C to stop, which pauses the schedules.")
    for name in ("SIGINT", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, runner.handle_sigterm)
    try:
        asyncio.run(runner.start())
    except Exception as error:
        if not _is_outage(error):
            raise
        raise Unfinished(
            "the Prefect server stopped answering. Start it, then schedule again."
        ) from None
    log.info("Stopped. The schedules are paused until they are served again.")


def _is_outage(error: BaseException) -> bool:
    """After several failed polls, Prefect raises a RuntimeError that only its text tells apart."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_outage, error.exceptions))
    return isinstance(error, httpx.HTTPError) or "exceeded error threshold" in str(error)


def _deployment(study: Study, path: Path, pool: str | None, zone: ZoneInfo) -> RunnerDeployment:
    stores = {"mlflow": "MLFLOW_TRACKING_URI", "registry": "MLFLOW_REGISTRY_URI"}
    uris = {key: os.environ.get(variable) for key, variable in stores.items()}
    deployment = RunnerDeployment.from_flow(
        deployed,
        name=study.name,
        parameters={
            "study": study.name,
            # Not resolved: a link may come to point at a newer release of the study.
            "study_file": str(path.absolute()),
            "home": str(home()),
            "working_folder": str(Path.cwd()),
            **{key: without_credentials(uri) for key, uri in uris.items() if uri},
        },
        paused=False,
        concurrency_limit=1,
        tags=["bandgate"],
        # Prefect's own version would be the working folder's git commit and remote URL.
        version=metadata.version("bandgate"),
        version_type="prefect:simple",  # type: ignore[arg-type]  # its enum is private
        job_variables={"env": NO_TELEMETRY} if pool else {},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    # Set even when empty, so that an earlier registration's pool and schedule are removed.
    deployment.work_pool_name, deployment.work_queue_name = pool, None
    deployment.schedules = [
        DeploymentScheduleCreate(schedule=CronSchedule(cron=cron, timezone=zone.key))
        for cron in filter(None, [study.schedule])
    ]
    return deployment


def _timing(study: Study, path: Path, zone: ZoneInfo) -> str:
    if not study.schedule:
        return "no `schedule`, so it runs only when triggered"
    try:
        due = next_time(study.schedule, zone.key)
    except BandgateError as error:
        raise BandgateError(f"{path}: {error}") from None
    return f'"{study.schedule}" in {zone.key}, next on {due:%A %Y-%m-%d at %H:%M}'


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BandgateError(
            f"--time-zone: {name!r} is no time zone. Write one such as UTC or Europe/Berlin."
        ) from None


def _require_usable_name(name: str, path: Path, taken: dict[str, Path]) -> None:
    if _UNUSABLE_NAME.search(name):
        raise BandgateError(
            f"{path}: Prefect cannot name a deployment {name!r}. Give the study a name without "
            f"{' '.join(_UNUSABLE)} that does not end in .py."
        )
    if name in taken:
        raise BandgateError(
            f"{taken[name]} and {path} are both named {name!r}, so one deployment would replace "
            "the other. Rename one study."
        )


def _open_isolated(path: Path) -> Study:
    """Forget the modules beside a study afterwards: the next may have others of the same names."""
    search_path, loaded = list(sys.path), set(sys.modules)
    try:
        return open_study(path)
    finally:
        beside = path.parent.resolve()
        for name in set(sys.modules) - loaded:
            top = name.partition(".")[0]
            if (beside / top).is_dir() or (beside / f"{top}.py").is_file():
                del sys.modules[name]
        sys.path[:] = search_path
