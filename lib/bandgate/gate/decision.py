"""The gate: from test rows, scores and a rule to a verdict."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap, zip_longest
from typing import Any

import numpy as np

from bandgate.core.budget import Budget
from bandgate.core.checks import Check, Status, failures
from bandgate.core.errors import BandgateError
from bandgate.core.rows import Rows
from bandgate.gate import monitor, reasons, totals, unreviewed
from bandgate.gate.alerts import positive_weight
from bandgate.gate.arms import Arms, Evaluation, ScoredFold, require_alike, with_copies
from bandgate.gate.budget_curve import budget_curve
from bandgate.gate.cases import Cases, value_estimand
from bandgate.gate.checks import baseline_checks, measurement_checks, volume_check
from bandgate.gate.guardrails import PairedComparison, hardest
from bandgate.gate.margins import Lift
from bandgate.gate.metrics import budget_in_force
from bandgate.gate.planning import detectable_lift, settle
from bandgate.gate.pooling import Measured, Pooled, pool
from bandgate.gate.reasons import metric_title
from bandgate.gate.reweighting import Reweighting
from bandgate.gate.rule import MIN_SEEDS, alpha_per_look, one_sided
from bandgate.gate.summary import (
    comparison_result,
    differences,
    fold_result,
    judged_span,
    shipped_result,
    shipped_volume,
)
from bandgate.gate.verdict import (
    Contrast,
    Decision,
    Estimate,
    ExtraCatches,
    Looks,
    Resampling,
    Rule,
    Verdict,
)
from bandgate.state.ledger import FIRST_LOOK, Look
from bandgate.study import Gate
from bandgate.study.sections import COVERAGE, VALUE

_Fields = dict[str, Any]
"""Some of a `Verdict`'s fields, by name."""

_WORTHLESS = Check(
    "value-caught",
    Status.FAIL,
    "No positive has an amount above 0 in the test rows, or in a fold of them. Check `amount`.",
)


def gate(
    rows: Rows,
    arms: Arms,
    rule: Gate,
    *,
    budget: Budget | None,
    checks: Sequence[Check] = (),
    look: Look = FIRST_LOOK,
    reweighting: Reweighting | None = None,
    seed: int = 0,
) -> Verdict:
    """The gate on one split. `reweighting` is for rows whose weights are estimates."""
    folds = [ScoredFold(rows, arms, reweighting)]
    return gate_folds(folds, rule, budget=budget, checks=checks, look=look, seed=seed)


def gate_folds(
    folds: Sequence[ScoredFold],
    rule: Gate,
    *,
    budget: Budget | None,
    checks: Sequence[Check] = (),
    look: Look = FIRST_LOOK,
    seed: int = 0,
) -> Verdict:
    """Judge the challenger against every baseline, on rows that no choice has seen.

    The folds come oldest first, and the last one's model ships. They are windows of a rolling
    origin if the rows have times, and otherwise cross-fitted.

    A failed check, a failed seed in a gated arm, a baseline without skill or a look beyond those
    planned gives INCONCLUSIVE, whatever the intervals say. So do rows without labels, of which
    only the overlap and volume of alerts can be told. Where only some have one, catches are
    compared instead.
    """
    require_alike(folds)
    schedule = None
    if rule.is_continuous and folds[0].rows.labelled:
        schedule = monitor.Schedule.of(folds[0].rows, budget, rule)
        folds, checks = [schedule.judged(folds[0])], [*checks, *monitor.maturity_check(checks)]
        if not folds[0].rows.positives:
            waiting = monitor.waiting(schedule, folds[0].arms, rule)
            return Verdict(**_terms(budget, rule), **waiting, checks=tuple(checks))
    folds = with_copies(folds)
    tests, arms = [fold.rows for fold in folds], folds[-1].arms
    labelled, several = tests[0].labelled, len(folds) > 1
    if labelled and not all(rows.positives for rows in tests):
        return rejected([*checks, _missing("positive", several)], budget=budget, gate=rule)
    evaluations = [Evaluation.of(fold.rows, fold.arms, budget, rule.metric) for fold in folds]
    cases = [each.metric.cases for each in evaluations]
    if not rule.needs_budget and any(own.positive.all() for own in cases):
        return rejected([*checks, _missing("negative", several)], budget=budget, gate=rule)
    if labelled and rule.metric == VALUE and not all(map(value_estimand, cases)):
        return rejected([*checks, _WORTHLESS], budget=budget, gate=rule)

    by_fold = [{arm: e.metric.result(seeds) for arm, seeds in e.seeds.items()} for e in evaluations]
    fixed = [arm for arm in arms.scores if _is_fixed(arm, arms, several)]
    results = {
        arm: totals.arm(
            cases, [own[arm] for own in by_fold], fixed=arm in fixed, metric=rule.metric
        )
        for arm in arms.scores
    }
    volume = shipped_volume(evaluations[-1], arms)
    by_name = {arms.name_of(arm): result for arm, result in results.items()}
    checks = [*checks, *measurement_checks(cases, by_name), *volume_check(volume)]
    fixed = [arm for arm in arms.gated if arm in fixed]
    describe = partial(
        Verdict,
        **_terms(budget, rule),
        challenger=arms.challenger,
        names=arms.names,
        anchor=arms.anchor,
        arms=results,
        rows={"test": sum(map(len, tests))},
        positives={"test": sum(rows.positives for rows in tests)} if labelled else None,
        queue=totals.queue([each.metric.queue() for each in evaluations]),
        fixed_models=tuple(fixed),
    )
    if not labelled:
        shipped = shipped_result(evaluations, arms, volume, None)
        return describe(checks=tuple(checks), shipped=shipped, **_overlap(evaluations[-1], arms))

    def measure(names: Sequence[str], guardrails: bool = False) -> Measured:
        pairs = zip(evaluations, (fold.reweighting for fold in folds), strict=True)
        return pool(
            [e.measure(names, weights, seed, guardrails=guardrails) for e, weights in pairs]
        )

    checks += baseline_checks(evaluations, arms, results)
    looks = _looks(rule, look)
    voiding = reasons.voiding(
        {arms.name_of(arm): results[arm] for arm in arms.gated}, checks, looks
    )
    usable = {arm for arm, result in results.items() if result.value is not None}
    can_decide = usable >= set(arms.gated)
    same = can_decide and not (voiding or schedule) and _ships_the_champion(evaluations[-1], arms)
    untested = [arms.name_of(arm) for arm in fixed if arm not in arms.in_use]
    notes = [
        None if schedule else reasons.fixed_models(untested),
        reasons.restarted(looks)
        if schedule
        else reasons.repeated_looks(looks, one_sided(rule.confidence)),
        reasons.idle_budget(rule.metric) if budget and rule.utility else None,
    ]
    if any(rows.is_partly_reviewed for rows in tests):
        verdict = describe(
            verdict=Decision.INCONCLUSIVE,
            baseline=arms.baselines[0],
            reasons=tuple(voiding),
            checks=tuple(checks),
            looks=looks,
            shipped=shipped_result(evaluations, arms, volume, None),
        )
        verdict = unreviewed.without_rates(verdict)
        if can_decide:
            verdict = unreviewed.decided(verdict, evaluations, arms, rule, same=same)
        return verdict.model_copy(update={"reasons": (*verdict.reasons, *filter(None, notes))})

    measured = measure(arms.gated, guardrails=True) if can_decide and not schedule else None

    found: _Fields = {"verdict": Decision.INCONCLUSIVE, "baseline": arms.baselines[0]}
    told, shipped_lift = list[str | None](), None
    if measured:
        found, told = _decided(measured, tests, arms, rule, seed, void=bool(voiding), same=same)
    elif schedule and can_decide:
        found, told = monitor.decided(schedule, evaluations[0], arms, rule, void=bool(voiding))
    if can_decide:
        found |= differences(evaluations, by_fold, arms.challenger, found["baseline"])
        pair, gated = (found["baseline"], arms.challenger), (found["lift"], found["value_lift"])
        found["budget_curve"] = budget_curve(evaluations, *pair, alpha_per_look(rule), *gated)
        shipped_lift = found.pop("shipped_lift")
    if several:
        lifts = _fold_lifts(measured, arms.challenger, found["baseline"], rule)
        found["folds"] = tuple(starmap(fold_result, zip_longest(tests, lifts)))
    return describe(
        **found,
        extra_catches=_extra_catches(found.get("lift"), cases, rule),
        reasons=tuple(filter(None, told if same else [*voiding, *told, *notes])),
        checks=tuple(checks),
        looks=looks,
        shipped=shipped_result(evaluations, arms, volume, shipped_lift),
        contrasts=tuple(_contrast(two, usable, rule, measured, measure) for two in arms.contrasts),
    )


def rejected(
    checks: Sequence[Check], *, budget: Budget | None, gate: Gate, rows: Rows | None = None
) -> Verdict:
    """The verdict on data that failed a check before any model was judged."""
    fields = _terms(budget, gate)
    if rows is not None:
        fields |= {"rows": {"test": len(rows)}, "positives": {"test": rows.positives}}
    decision = Decision.DATA_REJECTED if is_rejection(checks, gate) else Decision.INCONCLUSIVE
    return _unjudged(decision, checks, fields)


def is_rejection(checks: Sequence[Check], gate: Gate) -> bool:
    """Failed checks reject the data, unless it is a growing log that is only too young so far."""
    return not (gate.is_continuous and monitor.is_only_young(checks))


def undecided(checks: Sequence[Check], *, budget: Budget | None, gate: Gate) -> Verdict:
    """The verdict on a run that stopped before it had test scores."""
    return _unjudged(Decision.INCONCLUSIVE, checks, _terms(budget, gate))


def unjudged_arms(
    folds: Sequence[ScoredFold], rule: Gate, *, budget: Budget | None, checks: Sequence[Check]
) -> Verdict:
    """The verdict on scores that the labels cannot compare, as a failed check says."""
    arms, tests = folds[-1].arms, [fold.rows for fold in folds]
    last = Evaluation.of(tests[-1], arms, budget, rule.metric)
    fields = {
        "baseline": arms.baselines[0],
        "challenger": arms.challenger,
        "names": arms.names,
        "arms": {arm: last.metric.result(seeds) for arm, seeds in last.seeds.items()},
        "rows": {"test": sum(map(len, tests))},
        "positives": {"test": sum(rows.positives for rows in tests)},
        "shipped": shipped_result([last], arms, None, None),
    }
    verdict = _unjudged(Decision.INCONCLUSIVE, checks, _terms(budget, rule) | fields)
    return unreviewed.without_rates(verdict)


def _extra_catches(
    lift: Estimate | None, folds: Sequence[Cases], rule: Gate
) -> ExtraCatches | None:
    """With every label, a lift in coverage is a share of all the positives."""
    if lift is None or rule.metric != COVERAGE:
        return None
    total = sum(map(positive_weight, folds))
    return ExtraCatches(value=lift.value * total, low=lift.low * total, high=lift.high * total)


def _unjudged(decision: Decision, checks: Sequence[Check], fields: _Fields) -> Verdict:
    why = tuple(check.message for check in failures(checks)) or ("No model was judged.",)
    return Verdict(verdict=decision, reasons=why, checks=tuple(checks), **fields)


def _terms(budget: Budget | None, rule: Gate) -> _Fields:
    """What was fixed before any row was read."""
    in_force = budget_in_force(budget, rule.metric)
    return {
        "metric": rule.metric,
        "budget": str(in_force) if in_force else None,
        "rule": Rule(
            min_lift=rule.min_lift,
            min_relative_lift=rule.min_relative_lift,
            non_inferiority=rule.non_inferiority,
            max_drop=rule.max_drop,
            confidence=rule.confidence,
            alpha=alpha_per_look(rule),
        ),
    }


def _decided(
    measured: Measured,
    tests: Sequence[Rows],
    arms: Arms,
    rule: Gate,
    seed: int,
    *,
    void: bool,
    same: bool,
) -> tuple[_Fields, list[str | None]]:
    """The decision and its intervals against the hardest baseline, and the reasons for it.

    If the `same` model as the champion would ship, no more evidence could change a KEEP.
    """
    index = arms.shipped.index if arms.shipped else None
    paired = [
        PairedComparison.of(measured, rule, b, arms.challenger, index) for b in arms.baselines
    ]

    def decision(one: PairedComparison) -> Decision:
        if void:
            return Decision.INCONCLUSIVE
        return Decision.KEEP if same and one.baseline == arms.champion else one.decision

    results = {
        one.baseline: comparison_result(measured, one, rule, decision(one)) for one in paired
    }
    worst = hardest(paired)
    result, open_test = results[worst.baseline], None if same else worst.undecided
    detectable = detectable_lift(worst.lift)
    needs = settle(open_test, len(measured.estimands[0].cases)) if open_test else None
    last = measured.folds[-1] if isinstance(measured, Pooled) else measured
    span = judged_span(tests, serial) if (serial := worst.lift.evidence.serial) else None
    resampling = Resampling(
        unit=last.clusterings.unit,
        effective_units=worst.lift.evidence.units,
        resamples=last.resamples,
        seed=seed,
    )
    told = [
        *reasons.criteria(worst, rule, arms.name_of),
        reasons.anchored(worst.baseline)
        if worst.baseline == arms.anchor != arms.champion
        else None,
        reasons.few_units(resampling) if open_test else None,
        reasons.few_amounts(worst.decisive, rule.metric) if open_test else None,
        reasons.settling(needs) if needs else None,
        reasons.estimated_weights(last.weight_replicates),
        reasons.small_segments(result.segments),
        reasons.short_span(span) if span else None,
    ]
    fields = {
        "verdict": Decision.KEEP if same else result.verdict,
        "baseline": result.baseline,
        "lift": result.lift,
        "relative_lift": result.relative_lift,
        "span": span,
        "shipped_lift": result.shipped_lift,
        "value_lift": result.value_lift,
        "segments": result.segments,
        "comparisons": tuple(results.values()),
        "resampling": resampling,
        "detectable_lift": detectable if detectable <= 1 else None,
        "settle": needs,
    }
    return fields, [reasons.same_model(arms.challenger, str(arms.champion))] if same else told


def _overlap(evaluation: Evaluation, arms: Arms) -> _Fields:
    """All that can be said before any label has arrived."""
    metric, baseline = evaluation.metric, arms.baselines[0]
    changes = metric.changes(evaluation.models(arms.challenger), evaluation.models(baseline))
    if changes is None:
        raise BandgateError(
            f"Without labels only alerts can be compared, and {metric_title(evaluation.name)} "
            "raises none. Give the labels, or a budget and no metric."
        )
    return {
        "verdict": Decision.INCONCLUSIVE,
        "reasons": reasons.without_labels(changes, metric.queue()),
        "baseline": baseline,
        "changes": changes,
    }


def _ships_the_champion(evaluation: Evaluation, arms: Arms) -> bool:
    if arms.shipped is None or arms.champion is None or arms.champion not in arms.baselines:
        return False
    new = evaluation.models(arms.challenger)[arms.shipped.index]
    old = evaluation.models(arms.champion)[0]
    return new.threshold == old.threshold and np.array_equal(new.scores, old.scores)


def _is_fixed(arm: str, arms: Arms, several_folds: bool) -> bool:
    """Over several folds, even one seed in each shows how a recipe varies."""
    seeds = len(arms.scores[arm])
    if not several_folds:
        return seeds < MIN_SEEDS
    return seeds == 1 and (arm in arms.in_use or len(arms.scores[arms.challenger]) > 1)


def _fold_lifts(measured: Measured | None, new: str, old: str, rule: Gate) -> list[Estimate]:
    folds = measured.folds if isinstance(measured, Pooled) else ()
    return [Lift.of(fold, fold.columns[new], fold.columns[old], rule).estimate() for fold in folds]


def _missing(kind: str, several_folds: bool) -> Check:
    message = f"No test row is {kind}. Test on more rows."
    if several_folds:
        message = f"One of the folds has no {kind} test row. Use fewer `folds`."
    return Check(f"{kind}s", Status.FAIL, message)


def _looks(rule: Gate, look: Look) -> Looks:
    """Each look, taken or planned, adds its alpha to the bound on a false ADOPT."""
    if (number := look.number) < 1:
        raise BandgateError(f"look: it is {number}, but looks are counted from 1.")
    alpha, last = alpha_per_look(rule), rule.planned_looks or number
    earlier = alpha * min(number - 1, last) if look.spent is None else look.spent
    bound = min(1.0, earlier + alpha * max(last - number + 1, 0))
    return Looks(
        number=number,
        planned=rule.planned_looks,
        false_adoption=round(bound, 12),
        changes=look.changes,
        unknown_rules=look.unknown_rules,
    )


def _contrast(
    pair: tuple[str, str],
    usable: set[str],
    rule: Gate,
    measured: Measured | None,
    measure: Callable[[Sequence[str]], Measured],
) -> Contrast:
    """Ungated arms are resampled apart, so that asking about them cannot move the decision."""
    arm, against = pair
    if not set(pair) <= usable:
        return Contrast(arm=arm, against=against, lift=None)
    if measured is None or not set(pair) <= set(measured.columns):
        measured = measure(pair)
    lift = Lift.of(measured, measured.columns[arm], measured.columns[against], rule).estimate()
    return Contrast(arm=arm, against=against, lift=lift)
