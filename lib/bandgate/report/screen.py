"""The first screen: the part of a verdict that someone needs in order to act on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from bandgate.core.checks import Status
from bandgate.gate import reasons
from bandgate.gate.verdict import Decision, Estimate, Verdict
from bandgate.report import budgets, names, sentences
from bandgate.report.formats import MISSING, caught, shortened, signed, whole
from bandgate.report.opening import STATED_ABOVE, ArmRow, Item, Opening, check_item, opening
from bandgate.study import INCUMBENT
from bandgate.study.sections import COVERAGE, VALUE

_NEXT_STEP = "Next step"
_MOST_NAMED = 8


@dataclass(frozen=True, slots=True)
class Screen:
    """`optional` items, the most useful first, go between `items` and `closing` if they fit."""

    headline: str
    overview: str
    notices: tuple[Item, ...]
    columns: tuple[str, ...]
    arms: tuple[ArmRow, ...]
    gaps: tuple[str, ...]
    reasons: tuple[str, ...]
    items: tuple[Item, ...]
    optional: tuple[Item, ...]
    closing: tuple[Item, ...]


def first_screen(verdict: Verdict) -> Screen:
    """The first screen of a verdict `in_users_names`."""
    full = opening(verdict)
    told = {item.label: item for item in (*full.notices, *full.results, *full.conditions)}

    def those(*labels: str | None) -> list[Item]:
        return [told[label] for label in labels if label in told]

    against = tuple(gaps(verdict))
    findings = [check for check in full.findings if check.message != STATED_ABOVE]
    items = [
        *those("Lift" if sentences.is_observed(verdict) else None),
        *those("Extra catches" if len(verdict.baselines) > 1 else None),
        *those(None if against else "Other baselines", "Evidence", "True AUC", "History"),
        *those("Shipped model" if verdict.refit else None),
        Item("Test data", sentences.test_data(verdict)),
        *those(None if names.live(verdict) else "Models", "Population", "Scope"),
        *those("Labels" if verdict.reviews or sentences.is_unlabeled(verdict) else None),
        Item("Rule", _rule(verdict)),
        *(check_item(check) for check in findings if check.status is Status.FAIL),
    ]
    is_adopted = verdict.verdict is Decision.ADOPT
    optional = [
        *those("Models", "Anchor" if is_adopted else None, "Folds"),
        Item("Threshold", sentences.threshold(verdict, catches=False)),
        *(check_item(check) for check in findings if check.status is Status.WARN),
        *those("Top features" if is_adopted else None),
        *those("More alerts" if is_adopted or names.live(verdict) == verdict.baseline else None),
        *those(None if is_adopted or sentences.is_overruled(verdict) else "Labels"),
    ]
    columns, arms = _table(verdict, full)
    return Screen(
        headline=full.headline,
        overview=full.overview,
        notices=tuple(notice for notice in full.notices if notice.label != _NEXT_STEP),
        columns=columns,
        arms=arms,
        gaps=against,
        reasons=tuple(_reasons(verdict)),
        items=tuple(item for item in items if item.text),
        optional=tuple(item for item in optional if item.text and item not in items),
        closing=(Item("Checks", _checks(verdict, full)), *those(_NEXT_STEP)),
    )


def _table(verdict: Verdict, full: Opening) -> tuple[tuple[str, ...], tuple[ArmRow, ...]]:
    """The gated arms, with money in place of its share. One fold's counts would mislead here."""
    rows = [
        row
        for row in full.arms
        if names.role(verdict, row.name) and not (verdict.folds and row.result is verdict.shipped)
    ]
    if verdict.reviews and all(row.result.caught is None for row in rows):
        return (), ()
    if not (money := budgets.amounts(verdict)):
        return full.columns, tuple(map(_briefly, rows))
    kept = [
        at
        for at, title in enumerate(full.columns)
        if title != "Value caught" or verdict.metric == VALUE
    ]
    costs = {"Amount caught": 0.0} | ({} if money.cost is None else {"Net of reviews": money.cost})

    def cells(row: ArmRow) -> tuple[str, ...]:
        share = row.result.value_caught
        sums = (
            MISSING if share is None else money.written(share * money.at_stake - cost)
            for cost in costs.values()
        )
        first, *others = (row.cells[at] for at in kept)
        return (first, *sums, *others)

    first, *others = (full.columns[at] for at in kept)
    return (first, *costs, *others), tuple(replace(_briefly(r), cells=cells(r)) for r in rows)


def _briefly(row: ArmRow) -> ArmRow:
    """The headline has said which is the baseline and which the challenger."""
    notes = (note for note in row.role.split(", ") if note not in ("baseline", "challenger"))
    return replace(row, role=", ".join(notes))


def gaps(verdict: Verdict) -> Iterator[str]:
    """The table's differences in positives and in money, with the gate's own intervals."""
    queue, money = verdict.queue, budgets.amounts(verdict)
    if not (verdict.challenger and queue and queue.positives) or verdict.is_void:
        return
    by_baseline = {each.baseline: each for each in verdict.comparisons}
    for name in (name for name in names.baselines(verdict) if name in by_baseline):
        new, old, each = verdict.arms[verdict.challenger], verdict.arms[name], by_baseline[name]
        parts = []
        if new.caught is not None and old.caught is not None:
            gap = signed(budgets.gap(new.caught, old.caught, caught), caught)
            if verdict.metric == COVERAGE:
                gap += _bounds(each.lift, queue.positives, whole)
            parts.append(f"{gap} caught")
        lift = each.lift if verdict.metric == VALUE else each.value_lift
        if money and lift and new.value_caught is not None and old.value_caught is not None:
            ours, theirs = new.value_caught * money.at_stake, old.value_caught * money.at_stake
            gap = signed(budgets.gap(ours, theirs, money.written), money.written)
            parts.append(f"{gap}{_bounds(lift, money.at_stake, money.written)} in amount")
        if parts:
            yield f"Against {name}: {', and '.join(parts)}."


def _bounds(lift: Estimate, total: float, written: Callable[[float], str]) -> str:
    return f" [{signed(lift.low * total, written)}, {signed(lift.high * total, written)}]"


def _reasons(verdict: Verdict) -> Iterator[str]:
    """All but the standing notes, and what only says of one model what was said of the mean."""
    untested = [
        arm
        for arm in verdict.fixed_models
        if arm not in (verdict.anchor, names.champion(verdict), verdict.name_of(INCUMBENT))
    ]
    notes = {
        verdict.span and reasons.short_span(verdict.span),
        verdict.anchor and reasons.anchored(verdict.anchor),
        reasons.small_segments(verdict.segments),
        reasons.fixed_models(untested),
    }
    claims = set()
    for reason in verdict.reasons:
        claim = reason.rpartition(": ")[0] or reason
        of_the_mean = claim.replace(reasons.SHIPPED_ALONE, str(verdict.challenger))
        if reason not in notes and (of_the_mean == claim or of_the_mean not in claims):
            yield reason
        claims.add(claim)


def _rule(verdict: Verdict) -> str:
    """What the reasons leave out: the budget, what brackets mean, and how firm the rule was."""
    budget = f"Budget {verdict.budget}." if verdict.budget else ""
    if not (verdict.lift or verdict.reviews):
        return budget
    kind = " anytime-valid" if verdict.monitor else ""
    parts = [budget, f"Brackets are {sentences.interval_level(verdict)}{kind} intervals."]
    if (looks := verdict.looks) and not (looks.changes or looks.unknown_rules):
        once = looks.number == 1 and not verdict.monitor
        parts.append(f"Fixed beforehand{'; test rows used once' if once else ''}.")
    elif looks and looks.unknown_rules and verdict.verdict is Decision.ADOPT:
        parts.append(sentences.UNRECORDED_RULE)
    return " ".join(filter(None, parts))


def _checks(verdict: Verdict, full: Opening) -> str:
    """Every check and segment in a word, and where the rest is."""
    parts = [f"{len(full.passed):,} passed"] if full.passed else []
    for state, word in {
        Status.FAIL: "FAIL",
        Status.WARN: "WARN",
        Status.UNKNOWN: "unknown",
    }.items():
        found = [shortened(check.name) for check in full.findings if check.status is state]
        if found := list(dict.fromkeys(found)):
            more = f" and {len(found) - _MOST_NAMED:,} more" if len(found) > _MOST_NAMED else ""
            parts.append(f"{word}: {', '.join(found[:_MOST_NAMED])}{more}")
    told = [f"{'; '.join(parts)}."] if parts else []
    if verdict.segments:
        told.append(f"Segments: {sentences.segment_counts(verdict)}.")
    return " ".join([*told, "More with `--details`."])
