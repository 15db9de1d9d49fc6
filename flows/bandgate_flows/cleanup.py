"""Clearing up after runs: the records of those that died, and the cache."""

import time
from pathlib import Path
from uuid import UUID

from bandgate.core.errors import BandgateError
from bandgate.core.log import log
from bandgate.state.home import abandoned, busy_since
from bandgate.state.store import Pruned, Store
from bandgate_flows.prefect import api
from bandgate_tasks.locations import has_store


def end_abandoned_runs(home: Path, study: str | None = None) -> None:
    """End the records of this home's dead runs, and of `study`'s long silent ones elsewhere."""
    from bandgate_tasks.tracking import end_abandoned

    dead = abandoned(home)
    try:
        for name in filter(None, {study, *(lease.study() for lease in dead)}):
            end_abandoned(home, name, {lease.run for lease in dead})
        for lease in dead:
            _crash_in_prefect(UUID(lease.run))
            lease.end()
    except Exception as error:
        log.warning("warning: dead runs may still show as running (%s).", type(error).__name__)


def prune_home(home: Path, unused_for: float, *, dry_run: bool) -> Pruned:
    """Remove the cache entries unused for that many seconds, except what a live run has used."""
    pruned = Store(home).prune(min(time.time() - unused_for, busy_since(home)), dry_run=dry_run)
    if abandoned(home) and not dry_run:
        api.choose_server(home)
        end_abandoned_runs(home)
    return pruned


def prune_models(home: Path, older_than: float, *, dry_run: bool) -> int:
    """Delete the ungated models of that age in seconds that cannot be promoted, and count them."""
    if not has_store(home):
        return 0
    from bandgate_tasks.registry.pruning import prune_ungated

    try:
        return prune_ungated(home, time.time() - older_than, dry_run=dry_run)
    except BandgateError as error:
        log.warning("warning: ungated models may be left. %s", error)
        return 0


def _crash_in_prefect(flow_run: UUID) -> None:
    if not api.has_server():
        return
    api.require_server()
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
    from prefect.states import Crashed

    only = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run]))
    message = "Its process died. Run the study again to resume."
    with get_client(sync_client=True) as client:
        for task_run in client.read_task_runs(flow_run_filter=only):
            if task_run.state and not task_run.state.is_final():
                client.set_task_run_state(task_run.id, Crashed(message=message), force=True)
        for run in client.read_flow_runs(flow_run_filter=only):
            if run.state and not run.state.is_final():
                client.set_flow_run_state(run.id, Crashed(message=message), force=True)
