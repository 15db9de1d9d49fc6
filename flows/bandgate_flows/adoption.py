"""The adoption flow: preflight, search, fresh-seed fits, the gate and the record."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prefect import flow
from prefect.states import Completed, State

from bandgate.checks import Check, Status, failures
from bandgate.home import home
from bandgate.judge.gate import rejected, undecided
from bandgate.judge.results import Verdict
from bandgate.outputs import VERDICT, Outputs
from bandgate.progress import log
from bandgate.steps import describing, publishing, searching
from bandgate.steps.fitting import Fit, Job
from bandgate.steps.opening import open_study
from bandgate.steps.preparing import Sources, identify
from bandgate.store import Store
from bandgate.study import Study
from bandgate_flows.preflight import preflight
from bandgate_tasks import pipeline
from bandgate_tasks.tracking import Tracker


@dataclass(frozen=True, slots=True)
class Outcome:
    """A finished run: its verdict, and where its files are."""

    verdict: Verdict
    outputs: Outputs


@flow(persist_result=False)
def adoption(study_file: Path, out: Path | None = None, fresh: bool = False) -> State[Outcome]:
    """Run a study. Every verdict is a completed run, whose state bears the verdict's name."""
    study, store = open_study(study_file), Store(home(), not_before=time.time() if fresh else 0)
    outputs = Outputs(out) if out else Outputs.under(store.home, study.name)
    with outputs.claimed(for_a_run=True):
        tracker = Tracker(store.home, study)
    try:
        publishing.start(outputs, study)
        sources = identify(study)
        tracker.log_sources(sources)
        verdict, fits = _reach_verdict(study, sources, store, tracker)
        verdict = describing.with_provenance(verdict, study, sources, tracker.run_id)
        pipeline.publish(outputs, study, verdict, fits)
        tracker.finish(verdict, fits, outputs)
    except BaseException as error:
        _record_crash(error, study, outputs, tracker)
        raise
    return Completed(name=verdict.verdict, message=tracker.run_id, data=Outcome(verdict, outputs))


def _reach_verdict(
    study: Study, sources: Sources, store: Store, tracker: Tracker
) -> tuple[Verdict, list[Fit]]:
    checked = preflight(study, sources, store, warm_up=True)
    dataset, fits = checked.dataset, []
    if dataset is None or failures(checked.checks):
        stop = rejected if checked.rejected else undecided
        verdict = stop(checked.checks, budget=study.budget, gate=study.gate)
    else:
        log.info("Searching for each arm's settings on validation")
        trials = searching.search(study, dataset, lambda jobs: _fit_all(jobs, tracker))
        choice = pipeline.choose(study, trials, dataset)
        fits = searching.measure(study, choice, lambda jobs: _fit_all(jobs, tracker))
        verdict = pipeline.gate(study, choice, fits, checked.checks)
        verdict = pipeline.infer_pu_auc(study, verdict, fits)
    return describing.with_splits(verdict, dataset) if dataset else verdict, fits


def _fit_all(jobs: Sequence[Job], tracker: Tracker) -> list[Fit]:
    """One after another: threads would share torch's random generator."""
    fits = []
    for count, job in enumerate(jobs, start=1):
        fit = pipeline.fit(job)
        tracker.log_fit(fit)
        result = f"failed. {fit.failure}" if fit.failure else f"{fit.value:.1%} on validation"
        cost = "reused" if fit.ref.reused else f"{fit.ref.seconds:.1f} s"
        log.info("[%d/%d] %s: %s (%s)", count, len(jobs), job.title, result, cost)
        fits.append(fit)
    return fits


def _record_crash(error: BaseException, study: Study, outputs: Outputs, tracker: Tracker) -> None:
    """Leave a verdict that cannot be taken for ADOPT, without hiding the error behind another."""
    with suppress(Exception):
        if not (outputs.folder / VERDICT).exists():
            message = f"The run stopped before its verdict ({type(error).__name__}). Run it again."
            checks = [Check("run", Status.FAIL, message)]
            verdict = undecided(checks, budget=study.budget, gate=study.gate)
            outputs.write_verdict(describing.with_provenance(verdict, study, None, tracker.run_id))
    with suppress(Exception):
        tracker.abort(error, outputs)
