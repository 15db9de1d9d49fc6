"""A decision's reasons, in sentences for a reader who is no statistician.

A function that returns None has nothing to say about this verdict.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from bandgate.core.checks import Check, Status, failures
from bandgate.core.errors import listing
from bandgate.gate.cases import Estimand
from bandgate.gate.guardrails import Criterion, PairedComparison
from bandgate.gate.reweighting import WeightReplicates
from bandgate.gate.rule import MIN_SEEDS, Outcome
from bandgate.gate.verdict import (
    ArmResult,
    Changes,
    Estimate,
    JudgedSpan,
    Looks,
    Queue,
    Range,
    Resampling,
    Rule,
    SegmentResult,
    Settle,
)
from bandgate.study import Gate
from bandgate.study.sections import AUC, COVERAGE, VALUE, utility_named

SHIPPED_ALONE = "the shipped model alone"
_MOST_TOLD = 6
_FEW_UNITS = 10
_NOTICEABLE = 0.0005
_LIFT_IS = {
    Status.PASS: "shown",
    Status.FAIL: "ruled out",
    Status.WARN: "neither shown nor ruled out",
}


def criteria(comparison: PairedComparison, rule: Gate, name_of: Callable[[str], str]) -> list[str]:
    """What decided it, then the lift if that was something else, then the other obstacles."""
    main, *others = comparison.criteria
    told = [main, *(found for found in others if _worth_telling(found, main))]
    decisive = comparison.decisive
    told.sort(key=lambda found: (found is not decisive, found is not main))
    named = replace(
        comparison, baseline=name_of(comparison.baseline), challenger=name_of(comparison.challenger)
    )
    sentences = [_sentence(found, named, rule) for found in told[:_MOST_TOLD]]
    if len(told) > _MOST_TOLD:
        sentences.append(f"{len(told) - _MOST_TOLD:,} more such findings are left unsaid.")
    return sentences


def bar(rule: Gate | Rule) -> str:
    """What must be shown: `a lift of more than 1 point`, or `a loss of less than 5%`."""
    if (share := rule.relative_margin) is None:
        return f"a lift of more than {margin(rule.min_lift)}"
    return f"a {'loss of less' if share < 0 else 'lift of more'} than {100 * abs(share):g}%"


def anchored(anchor: str) -> str:
    """Why an earlier model is among the baselines."""
    return (
        f"The baseline {anchor} is the last model that was adopted as better. Every refresh must "
        "pass against it too, so that small losses cannot add up."
    )


def short_span(judged: JudgedSpan) -> str | None:
    """That the test rows cover too little time to speak for other weeks."""
    if judged.about == "period":
        return None
    if judged.days == 1:
        return f"The verdict is about {judged.first} only: the lift may differ on other days."
    return (
        f"The verdict is about the {judged.days:,} days from {judged.first} to {judged.last}: too "
        f"few {'days to show' if judged.about == 'days' else 'busy weeks to be sure'} how the lift "
        "varies by week."
    )


def small_segments(segments: Sequence[SegmentResult]) -> str | None:
    """The segments that have too few positives to be tested."""
    small = [segment_name(one) for one in segments if one.status is Status.UNKNOWN]
    if not small:
        return None
    return f"These segments are too small to test, so only clear harm vetoes: {listing(small)}."


def settling(settle: Settle) -> str:
    """What would probably settle an open test."""
    needs = {"test positives": settle.more_positives, "seeds": settle.more_seeds}
    ways = [f"{span(counts)} more {what}" for what, counts in needs.items() if counts]
    assumed = f"Supposing a true difference of {signed_points(settle.assumed_lift)}"
    if not ways:
        return f"{assumed}, no practical number of positives or seeds would settle it."
    joined = (" together with " if settle.together else ", or else ").join(ways)
    return f"{assumed}, settling it would probably take {joined}."


def few_units(resampling: Resampling) -> str | None:
    """That the intervals are wide because the positives come in a few clusters."""
    if resampling.effective_units >= _FEW_UNITS:
        return None
    return (
        f"Counted by {resampling.unit}, the test positives amount to only "
        f"{resampling.effective_units:.1f} independent observations, which widens every "
        "interval. Test on more of them."
    )


def few_amounts(decisive: Criterion, metric: str) -> str | None:
    """That value caught is uncertain because a few positives hold most of it."""
    estimand = decisive.estimand
    count, effective = len(estimand.merged(estimand.share)), estimand.effective_positives
    if VALUE not in (estimand.kind, metric) or effective > count / 2:
        return None
    return (
        f"A few large amounts hold most of the value, so {count:,} positives say only as much "
        f"about it as {effective:,.0f} equal ones would. Cap the amounts, or test on more rows."
    )


def estimated_weights(weight_replicates: WeightReplicates | None) -> str | None:
    """That the intervals allow for importance weights being estimates."""
    if weight_replicates is None:
        return None
    text = "The intervals include the error of the importance weights"
    if weight_replicates.unreached < _NOTICEABLE:
        return f"{text}."
    return (
        f"{text}, and give the better arm no credit for the {weight_replicates.unreached:.1%} "
        "of the target that the test rows do not reach."
    )


def fixed_models(names: Sequence[str]) -> str | None:
    """That the verdict does not extend to retraining these arms."""
    if not names:
        return None
    return (
        f"Judged as fixed models, having fewer than {MIN_SEEDS} seeds: {' and '.join(names)}. "
        "The verdict is about those very scores, and may not hold after retraining."
    )


def same_model(challenger: str, champion: str) -> str:
    """That the model on offer is in use already."""
    return (
        f"The model that {challenger} would ship scores every test row as {champion} does, so "
        "there is nothing new to adopt."
    )


def idle_budget(metric: str) -> str:
    """That a budget was given to a metric which has no use for one."""
    return (
        f"The budget plays no part in {metric_title(metric)}: each model alerts from its own "
        "threshold, however many alerts that makes."
    )


def without_labels(changes: Changes, queue: Queue | None) -> tuple[str, str]:
    """That only the overlap of alerts is known."""
    among = f"Within the budget of {queue.alerts:,.0f} alerts" if queue else "Of their alerts"
    return (
        "There are no labels yet, so nothing is known of what either model catches. "
        "Compare again once they have matured.",
        f"{among}, the two models share {changes.overlap:.0%}.",
    )


def failed_checks(checks: Sequence[Check]) -> list[str]:
    """A sentence for each that failed."""
    return [
        f"The {check.name} check failed, so nothing is decided. {check.message}"
        for check in failures(checks)
    ]


def voiding(gated: Mapping[str, ArmResult], checks: Sequence[Check], looks: Looks) -> list[str]:
    """What sets the intervals aside: failed seeds, failed checks and a look too many."""
    told = [
        f"{failed:,} of {len(result.seeds):,} seeds of {arm} failed or gave scores that are not "
        "finite. Leaving them out would bias the comparison, so nothing is decided."
        for arm, result in gated.items()
        if (failed := result.seeds.count(None))
    ]
    told += failed_checks(checks)
    if looks.are_spent:
        told.append(
            f"This is look {looks.number:,} at these test rows, and gate.looks allows "
            f"{looks.planned:,}. Nothing more is decided until fresh rows arrive."
        )
    return told


def repeated_looks(looks: Looks, nominal: float) -> str | None:
    """What other verdicts on the same test rows do to this one."""
    if looks.planned is None and looks.number > 1:
        return (
            f"This is look {looks.number:,} at these test rows, so the chance of a false adoption "
            f"in any of them may be as high as {100 * looks.false_adoption:.3g}%. Set gate.looks "
            "to plan for repeats."
        )
    if looks.planned and looks.false_adoption > round(nominal, 12):
        return (
            "Earlier looks at these test rows were taken under another plan, so the chance of a "
            f"false adoption in any of them may be as high as {100 * looks.false_adoption:.3g}%. "
            "Only fresh rows restore the stated confidence."
        )
    if looks.planned and looks.planned > 1 and not looks.are_spent:
        return (
            f"This is look {looks.number:,} of {looks.planned:,} planned at these test rows. "
            "The intervals are widened to allow for all of them."
        )
    return None


def restarted(looks: Looks) -> str | None:
    """What other verdicts on the same rows do to a continuous one, whose reruns are one look."""
    if looks.number == 1:
        return None
    return (
        f"This is look {looks.number:,} at these rows: the others had another model, rule or first "
        "day. Each has its own chance of a false adoption, which in any of them may be as high as "
        f"{100 * looks.false_adoption:.3g}%. Only fresh rows restore the stated confidence."
    )


def _worth_telling(found: Criterion, main: Criterion) -> bool:
    """Once the lift is ruled out only vetoes matter, and one model only if the mean passed."""
    if found.model is not None:
        is_lift = found.estimand.kind == "overall"
        return main.status is Status.PASS and (is_lift or found.status is not Status.UNKNOWN)
    if main.status is Status.FAIL:
        return found.status is Status.FAIL
    return found.status in (Status.FAIL, Status.WARN)


def _sentence(found: Criterion, comparison: PairedComparison, rule: Gate) -> str:
    lift, size, metric = interval(found.estimate), margin(abs(found.test.margin)), rule.metric
    who = comparison.challenger
    if found.model is not None:
        who = SHIPPED_ALONE if comparison.shipped is not None else f"model {found.model + 1} alone"
    if found.point_only:
        side = "is above" if found.status is Status.PASS else "is not above"
        return (
            f"On its own fold, the shipped model's lift over {comparison.baseline} {side} the "
            f"margin: {lift}. Only that estimate has to be: the verdict is about the recipe."
        )
    if found.estimand.kind == "overall":
        return _overall_sentence(found, who, comparison.baseline, rule)
    what = "value caught"
    if found.estimand.kind == "segment":
        what = f"{metric_title(metric)} in the segment {segment_name(found.estimand)}"
    against, loss = f"Against {comparison.baseline}", f"more than {size} of {what}"
    if found.status is Status.FAIL:
        return f"{against}, {who} loses {loss}: {lift}."
    if found.test.outcome is Outcome.BELOW:
        return (
            f"{against}, {who} seems to lose {loss}: {lift}. Allowing for the number and size of "
            "the segments, that may be chance, so it holds back ADOPT but is no veto."
        )
    return f"{against}, a loss of {loss} is not ruled out for {who}: {lift}."


def _overall_sentence(found: Criterion, who: str, baseline: str, rule: Gate) -> str:
    lift, outcome = interval(found.estimate), _LIFT_IS[found.status]
    title = metric_title(rule.metric)
    if (share := rule.relative_margin) is None:
        of = "" if rule.metric == COVERAGE else f" of {title}"
        return f"{bar(rule).capitalize()}{of} over {baseline} is {outcome} for {who}: {lift}."
    size = f"{100 * abs(share):g}% of its {title} ({points(abs(found.test.margin))})"
    if share < 0:
        return f"Being no worse than {baseline}, to within {size}, is {outcome} for {who}: {lift}."
    return f"A lift over {baseline} of more than {size} is {outcome} for {who}: {lift}."


def metric_title(metric: str) -> str:
    """A metric's name within a sentence: `coverage`, `AUC`, `F1`, `Jaccard index`."""
    if utility := utility_named(metric):
        return utility.title
    return {AUC: "AUC", VALUE: "value caught"}.get(metric, metric)


def points(share: float) -> str:
    """A difference in the metric, such as 0.05, as `5.0 points`."""
    return f"{_percent(share, '')} points"


def signed_points(share: float) -> str:
    """The same with its sign."""
    return f"{_percent(share, '+')} points"


def margin(size: float) -> str:
    """A margin of the rule, exactly as it was set: `1 point`, `0.25 points`."""
    shown = f"{100 * size:g}"
    return f"{shown} point" if shown == "1" else f"{shown} points"


def interval(lift: Estimate) -> str:
    """Such as `+5.0 points [+2.9, +7.1]`."""
    return f"{signed_points(lift.value)} [{_percent(lift.low, '+')}, {_percent(lift.high, '+')}]"


def span(counts: Range) -> str:
    """Such as `370 to 670`."""
    if counts.high is None:
        return f"at least {counts.low:,}"
    return f"{counts.low:,}" if counts.low == counts.high else f"{counts.low:,} to {counts.high:,}"


def segment_name(segment: Estimand | SegmentResult) -> str:
    """Such as `channel = web`."""
    return f"{segment.column} = {segment.name}"


def _percent(share: float, sign: str) -> str:
    digits = 2 if 1e-9 < abs(share) < 0.001 else 1
    return f"{100 * share:{sign}z.{digits}f}"
