"""Whether a refit on the newest mature rows ships in place of the model that was tested."""

import numpy as np

from bandgate.core.checks import Check, Status, failures
from bandgate.gate import selection
from bandgate.gate.verdict import Refit, Verdict
from bandgate.steps.describe import span_of
from bandgate.steps.fit import Fit
from bandgate.steps.judge import ship
from bandgate.validation.pool_size import pool_checks

_LEAST_KEPT = 0.5
"""The share of the tested model's gain over chance that a refit must keep on its held-out rows."""


def assess(verdict: Verdict, fit: Fit) -> Verdict:
    """The verdict with this refit as the model that ships, unless it is plainly broken."""
    if fault := _fault(verdict, fit):
        return refused(verdict, fault)
    trained, held = (split.rows for split in fit.job.fold.before_test())
    threshold = ship([fit]).threshold
    assert threshold is not None
    refit = Refit(
        rows=len(trained),
        positives=trained.positives,
        span=span_of(trained),
        threshold=threshold,
        threshold_rows=len(held),
        threshold_span=span_of(held),
    )
    message = (
        f"The model that ships is a refit of {fit.job.name} on {len(trained):,} rows, which was "
        "not itself tested."
    )
    # The gate spoke of the model that it measured, which no longer ships.
    reasons = (each.replace("the shipped model", "the tested model") for each in verdict.reasons)
    verdict = verdict.model_copy(update={"reasons": tuple(reasons)})
    return _with_check(verdict, Check("refit", Status.PASS, message, fit.value), refit)


def refused(verdict: Verdict, why: str) -> Verdict:
    """The verdict, saying why the tested model ships after all."""
    message = f"The refit does not ship, and the tested model does. {why}"
    return _with_check(verdict, Check("refit", Status.WARN, message), None)


def _with_check(verdict: Verdict, check: Check, refit: Refit | None) -> Verdict:
    told = {"checks": (*verdict.checks, check), "reasons": (*verdict.reasons, check.message)}
    return verdict.model_copy(update=told | {"refit": refit})


def _fault(verdict: Verdict, fit: Fit) -> str | None:
    rows, aims = fit.job.fold.split("validation").rows, fit.job.objective
    if fit.value is None:
        return fit.failure
    if (record := fit.record()) and record.problems:
        return " ".join(record.problems)
    if few := failures(pool_checks({"validation": rows}, aims.budget, aims.metric)):
        return few[0].message
    chance = selection.value(rows, np.zeros(len(rows)), aims.budget, aims.metric)
    tested = verdict.shipped.value if verdict.shipped and verdict.shipped.value else 0.0
    if not fit.value - chance > _LEAST_KEPT * max(tested - chance, 0):
        return (
            f"It reaches {fit.value:.1%} on its held-out rows, where chance gives {chance:.1%}, "
            f"and the tested model reached {tested:.1%} on its own."
        )
    return None
