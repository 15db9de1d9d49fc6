"""What a verdict says when not every row was reviewed."""

from bandgate.gate.unreviewed import catches
from bandgate.gate.verdict import CatchComparison, Verdict
from bandgate.report.formats import change, count, counted, level, relative_bounds
from bandgate.report.sentences import interval_level

TO_AUDIT = "To draw the rows whose review would settle it:"


def _gated(verdict: Verdict) -> CatchComparison | None:
    found = verdict.reviews.comparisons if verdict.reviews else ()
    return next((each for each in found if each.baseline == verdict.baseline), None)


def overview(verdict: Verdict) -> str:
    """What the labels can say of the two models."""
    if not (verdict.reviews and verdict.queue and (extra := verdict.extra_catches)):
        return ""
    terms = f"Given the same {counted(verdict.queue.alerts, 'alert')} on the test rows"
    if extra.value is None:
        said = f"the labels only bound how many more positives {verdict.challenger} catches than"
    else:
        about = "about " if verdict.reviews.method == "weighted" else ""
        more = "fewer" if extra.value < 0 else "more"
        said = f"{verdict.challenger} catches {about}{count(abs(extra.value))} {more} than"
    return f"{terms}, {said} {verdict.baseline}. Not every row was reviewed: coverage is unknown."


def extra_catches(verdict: Verdict) -> str:
    """The gated difference against each baseline. With every label, the lift says it."""
    if not (verdict.reviews and (gated := _gated(verdict))):
        return ""
    ordered = sorted(verdict.reviews.comparisons, key=lambda each: each is not gated)
    told = [f"{catches(each.extra_catches)} over {each.baseline}." for each in ordered]
    if gated.shipped:
        where = " on its own fold" if verdict.shipped and verdict.shipped.fold is not None else ""
        told.append(f"The shipped model alone{where}: {catches(gated.shipped)}.")
    return " ".join(told)


def relative_lift(verdict: Verdict) -> str:
    """The extra catches as a share of the baseline's."""
    if not (verdict.reviews and (lift := verdict.relative_lift)):
        return ""
    value = "unknown" if lift.value is None else change(lift.value)
    return f"{value} {relative_bounds(lift)} of the catches of {verdict.baseline}."


def reviews(verdict: Verdict) -> str:
    """Which labels the verdict rests on."""
    if not (found := verdict.reviews):
        return ""
    text = (
        f"The models disagree on {counted(found.disagreements, 'row')}, of which "
        f"{found.disagreements - found.unreviewed_disagreements:,} have a label."
    )
    if found.method == "weighted":
        text += " A sampled row counts for the inverse of its propensity."
    if audit := verdict.audit:
        text += f" The audit has a label in {audit.answered:,} of its {counted(audit.rows, 'row')}."
    return text


def unfinished_audit(verdict: Verdict) -> str:
    """That blank labels widen the interval."""
    if not (audit := verdict.audit) or audit.answered == audit.rows:
        return ""
    return (
        f"{audit.rows - audit.answered:,} of its {counted(audit.rows, 'label')} are blank. They "
        "are not read as negatives: each end of the interval takes their worst case. Fill them in."
    )


def rule(verdict: Verdict) -> str:
    """The decision rule, in catches."""
    if not (verdict.reviews and (gated := _gated(verdict))):
        return ""
    interval = f"{interval_level(verdict)} interval, in brackets, lies wholly above"
    if (share := verdict.rule.relative_margin) is not None:
        return f"Adopt only if the relative lift's {interval} {level(share)}."
    return (
        f"Adopt only if the extra catches' {interval} {count(gated.margin)}. That is "
        f"{level(verdict.rule.min_lift)} of the {count(verdict.reviews.known_positives)} positives "
        "that the labels show, since the number of all is unknown."
    )
