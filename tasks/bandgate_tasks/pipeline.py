"""Prefect tasks over the library's steps. Each adds a name, a line of progress and nothing else.

Prefect's cache is off: it keys on a task's own source and on paths, so it would return stale
results after a file or a helper changed. The store reuses finished work instead.
"""

from collections.abc import Sequence
from importlib import metadata

from prefect import task
from prefect.cache_policies import NO_CACHE

from bandgate.checks import Check
from bandgate.data.table import Table
from bandgate.judge.results import Verdict
from bandgate.outputs import Outputs
from bandgate.progress import log
from bandgate.steps import describing, fitting, judging, preparing, publishing, searching, weighing
from bandgate.steps.dataset import StoredDataset
from bandgate.steps.fitting import Fit, Job
from bandgate.steps.preparing import Sources
from bandgate.steps.searching import Choice
from bandgate.steps.versions import source_digest
from bandgate.store import Store
from bandgate.study import Study

step = task(cache_policy=NO_CACHE, persist_result=False)


@step
def validate(study: Study, sources: Sources, store: Store) -> list[Check]:
    """Check the tables against the study and its `expect`."""
    log.info("Validating %s", study.data.name)
    version = [metadata.version("great-expectations"), source_digest(__file__)]
    return preparing.validate(study, sources, store, _inspect, " ".join(version))


@step
def prepare(study: Study, sources: Sources, store: Store) -> StoredDataset:
    """Split and encode the rows."""
    log.info("Splitting and encoding")
    return preparing.prepare(study, sources, store)


@step
def check_pools(study: Study, dataset: StoredDataset) -> list[Check]:
    """Check that there are enough rows and positives for the budget."""
    log.info("Checking that there are enough rows and positives")
    return preparing.check_pools(study, dataset)


@step
def weigh(study: Study, dataset: StoredDataset) -> StoredDataset:
    """Weigh the rows towards the target, if the study has one."""
    return weighing.weigh(study, dataset)


@step
def check_evidence(study: Study, dataset: StoredDataset) -> list[Check]:
    """Check what the test rows will be able to show."""
    return preparing.check_evidence(study, dataset)


@step
def check_stability(study: Study, dataset: StoredDataset) -> list[Check]:
    """Check the threshold that one short fit gives."""
    return fitting.check_stability(study, dataset)


@task(task_run_name="fit {job.title}", cache_policy=NO_CACHE, persist_result=False)
def fit(job: Job) -> Fit:
    """Train one arm on one seed, unless the store already holds it."""
    return fitting.fit(job)


@step
def choose(study: Study, trials: Sequence[Fit], dataset: StoredDataset) -> Choice:
    """Pick each arm's settings, and the challenger, on validation."""
    choice = searching.choose(study, trials, dataset)
    log.info("Validation chose the challenger %s", choice.challenger)
    return choice


@step
def gate(study: Study, choice: Choice, fits: Sequence[Fit], checks: Sequence[Check]) -> Verdict:
    """Read the test rows and decide."""
    log.info("Scoring the test rows and gating")
    verdict = judging.gate(study, choice.challenger, fits, checks)
    return describing.with_fits(verdict, study, fits)


@step
def infer_pu_auc(study: Study, verdict: Verdict, fits: Sequence[Fit]) -> Verdict:
    """Add each arm's interval for its true AUC."""
    return judging.infer_pu_auc(study, verdict, fits)


@step
def publish(outputs: Outputs, study: Study, verdict: Verdict, fits: Sequence[Fit]) -> None:
    """Write the model, the verdict and the report."""
    log.info("Writing the report")
    publishing.publish(outputs, study, verdict, fits)


def _inspect(study: Study, table: Table) -> list[Check]:
    # Great Expectations takes seconds to import, which a reused result need not wait for.
    from bandgate_tasks.expectations import inspect

    return inspect(study, table)
