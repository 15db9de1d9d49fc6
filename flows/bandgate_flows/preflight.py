"""The preflight flow: all that can stop a study before its expensive fits."""

from dataclasses import dataclass

from prefect import flow

from bandgate.checks import Check, failures
from bandgate.steps.preparing import Sources, StoredDataset
from bandgate.store import Store
from bandgate.study import Study
from bandgate_tasks import pipeline


@dataclass(frozen=True, slots=True)
class Preflight:
    """What the checks found. `dataset` is None if the rows could not be split.

    `rejected` means that a check failed on the data alone.
    """

    checks: list[Check]
    dataset: StoredDataset | None
    rejected: bool


@flow(flow_run_name="check {study.name}", validate_parameters=False, persist_result=False)
def preflight(study: Study, sources: Sources, store: Store, warm_up: bool) -> Preflight:
    """Validate, prepare, check the pools and, with `warm_up`, the threshold's stability."""
    checks = pipeline.validate(study, sources, store)
    if failures(checks):
        return Preflight(checks, dataset=None, rejected=True)
    dataset = pipeline.prepare(study, sources, store)
    checks += dataset.checks()
    if failures(checks):
        return Preflight(checks, dataset=None, rejected=True)
    checks += pipeline.check_pools(study, dataset)
    if failures(checks):
        return Preflight(checks, dataset, rejected=True)
    if warm_up:
        checks += pipeline.check_stability(study, dataset)
    return Preflight(checks, dataset, rejected=False)
