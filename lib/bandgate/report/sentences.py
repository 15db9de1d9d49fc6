"""The sentences of a verdict's first screen: the results, the models and the conditions.

Each is empty where it does not apply. They add to the verdict's own reasons, which say what
decided it.
"""

import shlex
from collections import Counter
from collections.abc import Iterable

from bandgate.core.checks import Status
from bandgate.gate.planning import POWER
from bandgate.gate.reasons import interval, margin, metric_title, segment_name
from bandgate.gate.verdict import BASELINE, Decision, RelativeLift, SegmentResult, Verdict
from bandgate.report.formats import (
    caught,
    change,
    count,
    counted,
    e_value,
    level,
    percent,
    points,
    relative_bounds,
    shortened,
)
from bandgate.report.names import baselines, champion, live
from bandgate.study.sections import AUC, COVERAGE, VALUE

UNRECORDED_RULE = "An earlier release did not record the rule of its looks at these rows."
_TIE = 1e-12
_DRIVERS_NAMED = 3
SEGMENT_STATUS = {
    Status.FAIL: "harmed",
    Status.WARN: "in doubt",
    Status.PASS: "safe",
    Status.UNKNOWN: "too small to test",
}


def metric(verdict: Verdict) -> str:
    """The metric's name within a sentence."""
    return metric_title(verdict.metric)


def heading(verdict: Verdict) -> str:
    """The metric's name at the start of a sentence. A formula is not capitalised."""
    name = f"observed {metric(verdict)}" if is_observed(verdict) else metric(verdict)
    return name if "/" in name else name[0].upper() + name[1:]


def glossary(verdict: Verdict) -> str:
    """What the table's figures mean."""
    gain = "lift is its gain, in percentage points."
    if is_observed(verdict):
        return (
            "Observed AUC is the chance that a labelled positive outranks an unlabeled row, which "
            f"may be a positive too; {gain}"
        )
    if verdict.metric == AUC:
        return f"AUC is the chance that a positive outranks a negative; {gain}"
    precision = "Precision is the share of alerts that are right"
    if verdict.metric == VALUE:
        return (
            f"Value caught is the share of the positives' total amount that the alerts catch; "
            f"{gain} {precision}, and recall the share of all positives that they catch."
        )
    if verdict.metric == COVERAGE:
        return f"Coverage is the share of all positives that the alerts catch; {gain} {precision}."
    return (
        f"{heading(verdict)} scores each model's yes or no at its own frozen threshold; {gain} "
        f"{precision}, and recall the share of all positives that they catch."
    )


def overview(verdict: Verdict) -> str:
    """What the two models did on the test rows, without any statistics."""
    if not (verdict.lift and verdict.challenger and verdict.baseline):
        return ""
    new = verdict.arms[verdict.challenger]
    old = [(name, verdict.arms[name]) for name in baselines(verdict)]
    typically = " on average" if has_seeds(verdict) else ""
    but = " That does not decide it, as the reasons say." if is_overruled(verdict) else ""
    if not (queue := verdict.queue) or queue.positives is None:
        others = " and ".join(f"{percent(arm.value)} for {name}" for name, arm in old)
        return (
            f"On the test rows, {metric(verdict)} is{typically} {percent(new.value)} for "
            f"{verdict.challenger}, against {others}.{but}"
        )
    if verdict.metric == VALUE:
        others = " and ".join(f"{name} catches {percent(arm.value)}" for name, arm in old)
        return (
            f"Given the same {counted(queue.alerts, 'alert')} on the test rows, "
            f"{verdict.challenger} catches{typically} {percent(new.value)} of the value at stake, "
            f"while {others}.{but}"
        )
    others = " and ".join(f"{name} catches {caught(arm.caught)}" for name, arm in old)
    return (
        f"Given the same {counted(queue.alerts, 'alert')} on the test rows, {verdict.challenger} "
        f"catches{typically} {caught(new.caught)} of the {counted(queue.positives, 'positive')}, "
        f"while {others}.{but}"
    )


def lift(verdict: Verdict) -> str:
    """The gated difference, and the positives gained and lost."""
    if not verdict.lift:
        return ""
    text = f"{interval(verdict.lift)} {over(verdict)} {verdict.baseline}"
    changes = verdict.changes
    if changes and changes.gained is not None:
        text += f": {counted(changes.gained, 'positive')} gained, {count(changes.lost)} lost"
    if is_observed(verdict):
        text += (
            ". The negatives are unlabeled, so this is the observed lift, and the verdict judges "
            "that. The true lift has the same sign and is at least as large, by a factor of "
            "1 / (1 - prior)"
        )
    return f"{text}."


def relative_lift(verdict: Verdict) -> str:
    """The lift as a share of the baseline's result. A refresh makes no claim of a gain."""
    if not verdict.relative_lift:
        return ""
    text = f"{_relative(verdict.relative_lift)} of the {metric(verdict)} of {verdict.baseline}."
    return f"{text} No gain was tested for." if is_refresh(verdict) else text


def _relative(lift: RelativeLift) -> str:
    return f"{change(lift.value)} {relative_bounds(lift)}"


def other_baselines(verdict: Verdict) -> str:
    """The lifts over the baselines that were easier to beat, in the margin's unit."""
    told = []
    for each in verdict.comparisons:
        share = each.relative_lift if verdict.rule.relative_margin is not None else None
        if each.baseline != verdict.baseline:
            figure = _relative(share) if share else interval(each.lift)
            told.append(f"{figure} {over(verdict)} {each.baseline}.")
    return " ".join(told)


def over(verdict: Verdict) -> str:
    """The word between a lift and its baseline."""
    return "against" if is_refresh(verdict) else "over"


def folds(verdict: Verdict) -> str:
    """Each fold's own lift."""
    if not any(fold.lift for fold in verdict.folds):
        return ""
    lifts = ", ".join(points(fold.lift.value if fold.lift else None) for fold in verdict.folds)
    how = "rolling windows, oldest first" if verdict.folds[0].span else "cross-fitted folds"
    return f"{lifts} points in {len(verdict.folds):,} {how}."


def shipped(verdict: Verdict) -> str:
    """Which one model would go live, and what was measured of it."""
    if refit := verdict.refit:
        until = f" up to {refit.span.last[:10]}" if refit.span else ""
        return (
            f"A refit of {verdict.challenger} on {counted(refit.rows, 'row')}{until}. It was not "
            "itself tested: every figure here is of models that were trained without the test rows."
        )
    if not ((model := verdict.shipped) and model.lift and has_seeds(verdict)):
        return ""
    if model.fold is None:
        return f"{interval(model.lift)}{' at the same budget' if verdict.queue else ''}."
    return (
        f"That of fold {model.fold + 1:,}: {interval(model.lift)} on that fold alone. The verdict "
        "is about the recipe."
    )


def one_model(verdict: Verdict) -> str:
    """The name of the challenger's one model that was measured. A refit ships in its place."""
    name = "tested model" if verdict.refit else "shipped model"
    fold = verdict.shipped.fold if verdict.shipped else None
    return name if fold is None else f"{name}, fold {fold + 1:,} only"


def shipped_seed(verdict: Verdict) -> int | None:
    """The place of that model among the challenger's seeds, which are listed fold by fold."""
    if not (verdict.shipped and verdict.challenger):
        return None
    per_fold = len(verdict.arms[verdict.challenger].seeds) // (len(verdict.folds) or 1)
    return (verdict.shipped.fold or 0) * per_fold + verdict.shipped.index


def value(verdict: Verdict) -> str:
    """The lift when each positive counts for its amount."""
    return f"{interval(verdict.value_lift)}." if verdict.value_lift else ""


def consistency(verdict: Verdict) -> str:
    """Whether the lift holds across seeds, periods and budgets."""
    records = {"seed": verdict.seed_wins, verdict.period or "period": verdict.period_wins}
    wins = [
        f"{record.won:,} of {counted(record.of, unit)}"
        for unit, record in records.items()
        if record and record.of > 1
    ]
    sentences = [f"Ahead in {' and '.join(wins)}."] if wins else []
    tied = sum(each.lift is not None and abs(each.lift) < _TIE for each in verdict.periods)
    if tied and wins:
        sentences.append(f"Tied in {counted(tied, str(verdict.period))}.")
    if verdict.lift_at_half_budget is not None:
        half, double = points(verdict.lift_at_half_budget), points(verdict.lift_at_double_budget)
        sentences.append(f"{half} points at half the budget, {double} at double.")
    return " ".join(sentences)


def segments(verdict: Verdict) -> str:
    """The segment that fared worst, a veto before all others, and how the rest came out."""
    if not verdict.segments:
        return ""
    counts, worst = segment_counts(verdict), worst_first(verdict.segments)[0]
    if worst.status is Status.UNKNOWN or not worst.lift:
        return f"{counts}."
    return f"{counts}. Worst: {shortened(segment_name(worst))}, {interval(worst.lift)}."


def segment_counts(verdict: Verdict) -> str:
    """Such as `1 harmed, 2 safe`."""
    statuses = Counter(segment.status for segment in verdict.segments)
    return ", ".join(
        f"{statuses[key]:,} {word}" for key, word in SEGMENT_STATUS.items() if statuses[key]
    )


def worst_first(results: Iterable[SegmentResult]) -> list[SegmentResult]:
    """Vetoes first, then by lift. Small segments go by size, since their lift is mostly noise."""

    def rank(segment: SegmentResult) -> tuple[int, float]:
        lift = None if segment.status is Status.UNKNOWN else segment.lift
        severity = list(SEGMENT_STATUS).index(segment.status)
        return severity, lift.value if lift else -segment.positives

    return sorted(results, key=rank)


def overlap(verdict: Verdict) -> str:
    """How much of the queue would stay the same."""
    if not verdict.changes:
        return ""
    return f"{percent(verdict.changes.overlap)} of the alerts are common to both models."


def threshold(verdict: Verdict, *, catches: bool = True) -> str:
    """What the frozen threshold would have alerted and, with `catches`, caught."""
    if refit := verdict.refit:
        rows = counted(refit.threshold_rows, "row")
        return f"{refit.threshold:.6g}, fixed on {rows} that the refit did not train on."
    model = verdict.shipped
    if not model or model.threshold is None:
        return ""
    origin = "as given" if model.validation_share is None else "fixed on validation"
    text = f"{model.threshold:.6g}, {origin}."
    if not (volume := model.volume):
        return text
    size = f"{percent(volume.share)} of all"
    if volume.ratio is not None:
        size = f"{volume.ratio:.2f} times the budget"
    where = "test" if model.fold is None else "its fold"
    text += f" On {where}: {counted(volume.alerts, 'alert')}, {size}"
    if volume.per_day is not None:
        text += f"; {count(volume.per_day)} a day, peak {count(volume.peak_day)}"
    if catches and volume.coverage is not None:
        text += f". Those alerts hold {percent(volume.coverage)} of the positives"
    return f"{text}."


def interval_level(verdict: Verdict) -> str:
    """The intervals' confidence, which is above the study's when several looks share it."""
    return level(1 - 2 * verdict.rule.alpha)


def drivers(verdict: Verdict) -> str:
    """The shipped model's main features, where a reviewer would recognise a leak."""
    leading = verdict.drivers[:_DRIVERS_NAMED]
    named = [shortened(driver.feature) for driver in leading if driver.share > 0]
    if not named:
        return ""
    return f"{', '.join(named)}. Check that each is known before the outcome."


def is_overruled(verdict: Verdict) -> bool:
    """Whether the lift alone would suggest a different decision."""
    if (share := verdict.rule.relative_margin) is None:
        clears = verdict.lift is not None and verdict.lift.low > verdict.rule.min_lift
    else:
        clears = verdict.relative_lift is not None and verdict.relative_lift.low > share
    return verdict.is_void or (clears and verdict.verdict is not Decision.ADOPT)


def is_refresh(verdict: Verdict) -> bool:
    """Whether the challenger need only be no worse than the baseline."""
    return verdict.rule.non_inferiority is not None


def margin_in_force(verdict: Verdict) -> str:
    """Such as `1 point`, `5%` or, for a refresh, `-5%`."""
    share = verdict.rule.relative_margin
    return margin(verdict.rule.min_lift) if share is None else level(share)


def has_seeds(verdict: Verdict) -> bool:
    """Whether the challenger is a mean over several models, of which only one can ship."""
    arm = verdict.arms.get(verdict.challenger or "")
    return arm is not None and len(arm.seeds) > 1


def is_unlabeled(verdict: Verdict) -> bool:
    """Whether positives may be hidden among the negatives."""
    return verdict.pu_auc is not None and verdict.pu_auc.negatives == "unlabeled"


def is_observed(verdict: Verdict) -> bool:
    """Whether the gated AUC counts hidden positives as negatives."""
    return verdict.metric == AUC and is_unlabeled(verdict)


_FOR_THE_TOP = "a neural network trained for the top of the ranking"
_RECIPES = {
    "cross-entropy": "a neural network trained with cross-entropy",
    "pauc": _FOR_THE_TOP,
    "pairwise-pauc": _FOR_THE_TOP,
    "trapezoid-pauc": _FOR_THE_TOP,
    "smooth-ap": _FOR_THE_TOP,
    "recall-at-quantile": _FOR_THE_TOP,
    "hard-negatives": "a neural network trained on its worst false alarms",
    "lightgbm": "a gradient-boosted tree ensemble",
    "blend": "a mix of gradient-boosted trees and neural networks",
    "pu-band": "a neural network trained for the top of the ranking, from positives alone",
    "two-step": "a neural network trained on rows weighted to resemble the target",
    "surrogate": "a model trained on the metric itself",
    "cv-plug-in": "a logistic regression with a tuned threshold",
}


def anchor(verdict: Verdict) -> str:
    """Why a refresh has a second registered baseline, or that `compare` knows of none."""
    is_compared = verdict.baseline == verdict.name_of(BASELINE)
    if is_compared and is_refresh(verdict) and verdict.verdict is Decision.ADOPT:
        return (
            f"Small losses add up over refreshes. If {verdict.baseline} is itself a refresh, "
            "compare with the last model that was adopted as better too."
        )
    if not verdict.anchor_version:
        return ""
    return (
        f"A refresh must also pass against version {verdict.anchor_version}, so that small losses "
        "cannot add up."
    )


def models(verdict: Verdict) -> str:
    """What the two compared models are, for a reader to whom their names say nothing."""
    gated = (name for name in (verdict.baseline, verdict.challenger) if name in verdict.arms)
    kinds = {name: _kind(verdict, name) for name in gated if name}
    said = "; ".join(f"{name} is {kind}" for name, kind in kinds.items() if kind)
    return said and f"{said}."


def next_step(verdict: Verdict) -> str:
    """Whether a study's adopted model is registered, and what puts it to use."""
    if verdict.study is None:
        return ""
    if verdict.model_version is None:
        trained = any(arm.fit_seconds is not None for arm in verdict.arms.values())
        if verdict.verdict is not Decision.ADOPT or verdict.mlflow_run_id or not trained:
            return ""
        return (
            "The shipped model is not registered, since this run did not use MLflow. To register "
            "and promote it, run the study with the command `bandgate run`."
        )
    return (
        f"The shipped model is registered as {verdict.study} version {verdict.model_version}. "
        f"Nothing changes until someone runs `bandgate promote {shlex.quote(verdict.study)}`."
    )


def _kind(verdict: Verdict, arm: str) -> str:
    if arm == champion(verdict):
        return f"the registered model in use, version {verdict.champion_version}"
    if arm == verdict.anchor:
        return "an earlier champion"
    return _RECIPES.get(verdict.arms[arm].recipe or "", "")


def rule(verdict: Verdict) -> str:
    """The decision rule, and what the brackets mean."""
    if not verdict.lift:
        return ""
    what = "lift" if verdict.rule.relative_margin is None else "relative lift"
    kind = f"{interval_level(verdict)}{' anytime-valid' if verdict.monitor else ''}"
    text = (
        f"only if the {what}'s {kind} interval, in brackets, lies wholly above "
        f"the margin of {margin_in_force(verdict)} and nothing vetoes."
    )
    if verdict.looks and verdict.looks.changes:
        return f"Changed since an earlier look: adopt {text}"
    if verdict.looks and verdict.looks.unknown_rules:
        unknown = f" {UNRECORDED_RULE}" if verdict.verdict is Decision.ADOPT else ""
        return f"Adopt {text}{unknown}"
    return f"Fixed beforehand: adopt {text}"


def rule_changes(verdict: Verdict) -> str:
    """What differs from the earlier looks at the same rows."""
    if not (verdict.looks and verdict.looks.changes):
        return ""
    told = " ".join(verdict.looks.changes)
    if verdict.verdict is not Decision.ADOPT:
        return told
    return f"{told} A rule that is chosen after a result makes ADOPT weaker evidence."


def budget(verdict: Verdict) -> str:
    """The budget, and the best that any model could do within it."""
    if not (queue := verdict.queue):
        return f"{verdict.budget}." if verdict.budget else ""
    alerts = counted(queue.alerts, "alert")
    text = f"{verdict.budget}: {alerts} among {count(queue.size)} {queue.counts}."
    if queue.cap is not None and round(queue.cap, 3) < 1:
        text += f" Even a perfect model would cover only {percent(queue.cap)}."
    return text


def test_data(verdict: Verdict) -> str:
    """What the models were tested on."""
    parts = []
    if verdict.rows and "test" in verdict.rows:
        parts.append(counted(verdict.rows["test"], "row"))
    if verdict.positives and "test" in verdict.positives:
        parts.append(counted(verdict.positives["test"], "positive"))
    if span := verdict.span or (verdict.spans or {}).get("test"):
        parts.append(f"{span.first[:10]} to {span.last[:10]}")
    if verdict.label_delay:
        parts.append(f"label delay {verdict.label_delay}")
    text = f"{', '.join(parts)}." if parts else ""
    if judged := verdict.span:
        about = {
            "days": "these days only",
            "weeks": "these weeks only",
            "period": "weeks like these",
        }
        text += f" The verdict is about {about[judged.about]}."
    queue, rows = verdict.queue, (verdict.positives or {}).get("test")
    if queue and queue.positives and rows and count(queue.positives) != count(rows):
        how = "By entity" if queue.counts == "entities" else "Weighted"
        text += f" {how}, the positives count as {count(queue.positives)}."
    return text


def population(verdict: Verdict) -> str:
    """That the figures refer to a target population, which has no labels of its own."""
    if not (verdict.lift and "target_sha256" in verdict.provenance):
        return ""
    return (
        "The test rows are weighted to resemble the study's target. That holds only if equal rows "
        "are equally likely to be positive there, which no data here can verify."
    )


def power(verdict: Verdict) -> str:
    """How large a gain these test rows need. That explains an open lift, and nothing else."""
    is_open = verdict.verdict is Decision.INCONCLUSIVE and not is_overruled(verdict)
    if verdict.detectable_lift is None or is_refresh(verdict) or not is_open:
        return ""
    return (
        f"With this many test rows, a true lift of {points(verdict.detectable_lift)} points would "
        f"be adopted {level(POWER)} of the time, and a smaller one less often."
    )


def looks(verdict: Verdict) -> str:
    """How often these test rows were used, and what that does to the confidence."""
    if not (used := verdict.looks):
        return ""
    if verdict.monitor:
        text = "Continuous: it may be run again as often as the log grows."
    elif used.planned:
        text = f"Look {used.number:,} of {used.planned:,} planned on these test rows."
    else:
        text = f"Test rows used {'once' if used.number == 1 else f'{used.number:,} times'}."
    risk = level(used.false_adoption)
    model = "that loses more than" if is_refresh(verdict) else "no better than"
    return f"{text} A model {model} the margin is adopted at most about {risk} of the time."


def evidence(verdict: Verdict) -> str:
    """Under `looks: continuous`, how far the evidence has come, and when it next moves."""
    if not (monitor := verdict.monitor):
        return ""
    text = (
        f"The next batch closes in {counted(monitor.days_to_next, 'day')}; its "
        f"{counted(monitor.open_rows, 'row')} so far {'is' if monitor.open_rows == 1 else 'are'} "
        "not judged yet."
    )
    if not monitor.batches:
        return text
    last, batches = monitor.batches[-1], len(monitor.batches)
    return (
        f"After {batches:,} batch{'' if batches == 1 else 'es'} of {monitor.batch_days} days, the "
        f"e-value is {e_value(last.e_above)} for a lift above the margin and "
        f"{e_value(last.e_below)} for one below; {e_value(monitor.threshold)} settles it. {text}"
    )


def labels(verdict: Verdict) -> str:
    """What unreviewed rows do to the figures, and whom the labels may favour."""
    sentences = []
    if is_unlabeled(verdict) and not verdict.is_partly_reviewed:
        sentences.append(
            "Only some positives are labelled, and they must be a random sample of all. The rest "
            "count as negatives, so more are caught than the table can show."
        )
    if verdict.comparisons and (in_use := live(verdict)):
        sentences.append(
            f"If the labels come mostly from the alerts of {in_use}, they favour it: positives "
            f"that only {verdict.challenger} finds were never reviewed."
            + ("" if verdict.monitor else " An audit would settle that.")
        )
    return " ".join(sentences)


def scope(verdict: Verdict) -> str:
    """The caveat that applies when every baseline was trained for this study."""
    compared = [verdict.arms[each.baseline] for each in verdict.comparisons]
    if not compared or any(arm.fit_seconds is None for arm in compared):
        return ""
    return (
        f"{verdict.baseline} was trained for this study. To judge against a model that is in use, "
        "name its scores as the study's `incumbent`."
    )


def provenance(verdict: Verdict) -> str:
    """How the challenger was picked, and which data and run this is."""
    tried, data = map(verdict.provenance.get, ("challengers_tried", "data_sha256"))
    parts = [
        tried == 1 and "1 challenger tried.",
        isinstance(tried, int)
        and tried > 1
        and f"{tried:,} challengers tried; {verdict.challenger} was picked before the test.",
        isinstance(data, str) and f"Data {data[:12]}.",
        verdict.mlflow_run_id and f"MLflow run {verdict.mlflow_run_id}.",
    ]
    return " ".join(part for part in parts if part)
