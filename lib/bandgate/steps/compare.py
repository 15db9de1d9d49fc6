"""The gate for scores that already exist: no training, no torch and no service."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ValidationError

from bandgate.core.budget import Budget
from bandgate.core.checks import Check, failures
from bandgate.core.confidence import DEFAULT_CONFIDENCE
from bandgate.core.errors import BandgateError
from bandgate.core.rows import Rows
from bandgate.data.arrays import (
    checked_labels,
    label_column,
    parsed_numbers,
    position,
    raising,
    role_columns,
    segment_columns,
    selected_rows,
)
from bandgate.data.duplicates import check_duplicates, scored_rows
from bandgate.data.fingerprints import fingerprints, scored_positives
from bandgate.data.reviews import read_reviews
from bandgate.data.roles import Table, load_table
from bandgate.data.rows import ROLES, RoleColumns
from bandgate.gate import monitor
from bandgate.gate.arms import Arms, ScoredFold
from bandgate.gate.audit import Answers
from bandgate.gate.budget_curve import with_review_cost
from bandgate.gate.decision import gate, rejected
from bandgate.gate.reasons import metric_title
from bandgate.gate.rule import alpha_per_look
from bandgate.gate.verdict import BASELINE, CHALLENGER, Shipped, Thresholds, Verdict
from bandgate.io.reader import digest
from bandgate.metrics import Floats, finite_numbers, numbers_per_row, require_one_order
from bandgate.state.ledger import Look, decision_rule, log_kind, question, record_look
from bandgate.steps.reviews import (
    answers_of,
    array_command,
    audit_command,
    gate_reviewed,
    read_answers,
    with_sure_labels,
)
from bandgate.study import INCUMBENT, Gate, Layout, ReadOptions, Study
from bandgate.study.files import as_written
from bandgate.study.requests import CompareRequest, in_flags
from bandgate.study.schema import BLANK, require_catches
from bandgate.study.sections import COVERAGE, DEFAULT_MAX_DROP, DEFAULT_MIN_LIFT
from bandgate.validation.pool_size import pool_checks

_BETWEEN_NO_AND_YES = 0.5
_DROPPING = ("stray-dates", "as-of")
"""The checks that matter even without labels, since they leave rows out."""

_Section = TypeVar("_Section", bound=BaseModel)


def compare(
    labels: ArrayLike | None,
    baseline: ArrayLike,
    challenger: ArrayLike,
    *,
    budget: object = None,
    metric: str = COVERAGE,
    min_lift: float = DEFAULT_MIN_LIFT,
    confidence: float = DEFAULT_CONFIDENCE,
    groups: ArrayLike | None = None,
    seed: int = 0,
    times: ArrayLike | None = None,
    entities: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    amounts: ArrayLike | None = None,
    segments: Mapping[str, ArrayLike] | ArrayLike | None = None,
    max_drop: float = DEFAULT_MAX_DROP,
    shipped: int | None = None,
    threshold: ArrayLike | None = None,
    baseline_threshold: ArrayLike | None = None,
    looks: int | str | None = None,
    look: int = 1,
    time_zone: str = "UTC",
    min_relative_lift: float | str | None = None,
    non_inferiority: float | str | None = None,
    id: ArrayLike | None = None,
    label_time: ArrayLike | None = None,
    label_delay: object = None,
    as_of: object = None,
    batch: object = None,
    review_cost: float | None = None,
    unreviewed: object = None,
    reviewed: ArrayLike | None = None,
    propensity: ArrayLike | None = None,
    audit: object = None,
    negative: object = None,
) -> Verdict:
    """Whether the challenger catches over `min_lift` more of the positives within `budget`.

    Scores are `[rows]` for a fixed model, or `[seeds, rows]` for a recipe. Columns are matched by
    position. With `labels=None`, the verdict holds only alert overlap and volume. With
    `negative`, such as "BENIGN", every other value of the labels is positive.

    `groups`, or else the days of `times`, are resampled whole. The budget counts `entities` if
    given, and a row stands for its `weights`. Value caught (`amounts`) and `segments`, one column
    or several by name, may lose at most `max_drop`. `shipped` is the place, from 0, of the
    challenger's seed to deploy, and `threshold` its cut, fixed on other rows. This is verdict
    number `look` of the `looks` planned on these rows. With `looks="continuous"` and `times`, two
    frozen models may be compared as often as their log grows, in batches of `batch` or 14 days.

    `min_relative_lift` or `non_inferiority` replaces `min_lift` by a share of the baseline's
    result. Rows with one `id` are copies, and count as one unit. With `times`, rows after `as_of`
    or within `label_delay` before it are dropped, and `label_time` says when each positive became
    known.

    Where nobody looked, the label is `unreviewed` ("blank" for None or NaN), or `reviewed` is
    false. `propensity` is each row's logged chance of a review. `audit` is the filled file or
    DataFrame of `bandgate audit`, matched by `id`. The verdict then rests on `extra_catches`.

    Columns are read as the command reads a file's. Times that name a zone are converted to
    `time_zone`, on whose clock days and weeks are counted. Others stay as written.

    The `metric` "value" judges the share of the positives' `amounts` that is caught. `review_cost`,
    for one alert and in their unit, gives the net value at each budget.

    Another `metric` needs no budget. "auc" judges the whole ranking. "f1", "jaccard" and their
    family judge `score >= threshold` against `score >= baseline_threshold`, each one number or one
    for each seed. Scores that are all 0 or 1 need none.
    """
    parsed = None if budget is None else Budget.parse(budget)
    rule = _section(
        Gate,
        metric=metric,
        min_lift=None if min_lift is DEFAULT_MIN_LIFT else min_lift,  # unless the caller gave it
        min_relative_lift=min_relative_lift,
        non_inferiority=non_inferiority,
        confidence=confidence,
        max_drop=max_drop,
        looks=looks,
        batch=as_written(batch),
    )
    dating = {"label_time": label_time, "label_delay": label_delay, "as_of": as_of}
    for name, setting in dating.items():
        if setting is not None and times is None:
            raise BandgateError(f"{name}: it needs `times`. Give the time of each row.")
    if review_cost is not None and (amounts is None or not rule.needs_budget):
        raise BandgateError("review_cost: it needs `amounts`, and the metric coverage or value.")
    partly = {"unreviewed": unreviewed, "reviewed": reviewed, "propensity": propensity}
    others = {"segments": segments, "amount": amounts, "entity": entities}
    if _reviews_fit(partly | {"audit": audit}, others, rule, labels=labels, id=id):
        unreviewed = BLANK if unreviewed is None else as_written(unreviewed)
    layout = _section(
        Layout,
        label="labels",
        time="times",
        read=_section(ReadOptions, time_zone=time_zone),
        label_delay=as_written(label_delay),
        as_of=as_written(as_of),
        review_cost=review_cost,
        unreviewed=unreviewed,
        negative=as_written(negative),
    )
    roles = {
        "id": id,
        "times": times,
        "groups": groups,
        "entities": entities,
        "weights": weights,
        "amounts": amounts,
        "reviewed": reviewed,
        "propensity": propensity,
    }
    by_name, given = segment_columns(segments), {BASELINE: baseline, CHALLENGER: challenger}
    require_one_order(
        {"labels": labels, **given, **roles, "label_time": label_time}
        | {f"segments[{name!r}]": column for name, column in by_name.items()}
    )
    column = None if labels is None else label_column(labels)
    count = len(_no_labels(baseline) if column is None else column)
    columns = role_columns(count, layout.read, segments=by_name, **roles)
    selection = selected_rows(columns.time, label_time, column, layout)
    checks, locate = raising(selection.checks), selection.locator(position)
    if (kept := selection.kept) is not None:
        columns, column = columns.take(kept), None if column is None else column[kept]
    scores = {arm: _scores(given[arm], arm, count, kept) for arm in given}
    positive, labelled = _no_labels(scores[BASELINE]), []
    if column is not None and (kept is None or kept.any()):
        read = checked_labels(column, locate, layout)
        reviews, found = read_reviews(read.unknown, columns.reviewed, columns.propensity, locate)
        positive, labelled = selection.labels(read.positive), [*found, read.check]
        columns = replace(columns, reviews=reviews)
        column = None if len(column) and read.unknown.all() else column
    checks += [*raising(columns.checks(positive, locate)), *labelled]
    deployment = Deployment.given(
        rule,
        *scores.values(),
        shipped=None if shipped is None else _whole("shipped", shipped, 0),
        threshold=threshold,
        baseline_threshold=baseline_threshold,
    )
    if labels is not None or audit is not None:
        look, seed = _whole("look", look, 1), _whole("seed", seed, 0)
    if failures(checks):
        verdict = rejected(checks, budget=parsed, gate=rule)
    else:
        rows, copies = _rows(columns, None if column is None else positive, scores)
        arms = Arms(scores, shipped=deployment.shipped, thresholds=deployment.thresholds)
        arms = arms.named({arm: getattr(given[arm], "name", None) for arm in given})
        name = "" if columns.id is None else str(columns.id.name)
        values = layout.positive, layout.unreviewed, layout.negative
        answers = None if audit is None else read_answers(audit, name, *values)
        command = array_command(parsed, reviewed=reviewed is not None)
        checks += copies
        verdict = _judge(
            rows, arms, rule, parsed, checks, seed, lambda _: Look(look), answers, command
        )
    verdict = with_review_cost(verdict, layout.review_cost)
    return verdict.model_copy(update=layout.model_dump(mode="json", include={"label_delay"}))


def _reviews_fit(
    keys: Mapping[str, object], others: Mapping[str, object], rule: Gate, labels: object, id: object
) -> bool:
    """Whether any of the `keys` for unreviewed rows is given. Refuse what it cannot go with."""
    given = [key for key, value in keys.items() if value is not None]
    if labels is None and given not in ([], ["audit"]):
        raise BandgateError(f"{given[0]}: it needs `labels`. Give them too.")
    if id is None and "audit" in given:
        raise BandgateError("audit: it names its rows by their `id`. Give that column.")
    for key in given[:1]:
        require_catches(rule, key, [name for name, value in others.items() if value is not None])
    return bool(given)


def compare_file(request: CompareRequest, home: Path) -> Verdict:
    """The verdict on a file's scores. It counts as a look in the ledger under `home`."""
    verdict = with_review_cost(_judge_file(request, home), request.review_cost)
    return verdict.model_copy(
        update={
            "reasons": tuple(map(in_flags, verdict.reasons)),
            "checks": tuple(replace(c, message=in_flags(c.message)) for c in verdict.checks),
            "study": request.file.name,
            "label_delay": request.model_dump(mode="json")["label_delay"],
            "provenance": {
                "data_sha256": digest(request.file),
                **({"audit_sha256": digest(request.audit)} if request.audit else {}),
                "baseline_columns": ", ".join(request.baseline),
                "challenger_columns": ", ".join(request.challenger),
            },
        }
    )


def _judge_file(request: CompareRequest, home: Path) -> Verdict:
    budget, rule = request.budget, request.gate
    table, names = load_scores(request)
    if not table.unlabelled and failures(table.checks):
        return rejected(table.checks, budget=budget, gate=rule)

    scores = table_scores(table, names)
    deployment = Deployment.given(
        rule,
        *scores.values(),
        shipped=request.challenger.index(request.shipped) if request.shipped else None,
        threshold=_one_or_each(request.threshold),
        baseline_threshold=_one_or_each(request.baseline_threshold),
    )
    arms = Arms(scores, shipped=deployment.shipped, thresholds=deployment.thresholds)
    return judge_table(table, request, names, arms, table.checks, home)


def load_scores(request: CompareRequest) -> tuple[Table, Mapping[str, Sequence[str]]]:
    """The request's table, and the names of each arm's columns."""
    columns = list(dict.fromkeys([*request.baseline, *request.challenger]))
    table = load_table(request.file, request, numbers=columns, labelled=request.is_labelled)
    return table, {BASELINE: request.baseline, CHALLENGER: request.challenger}


def table_scores(table: Table, names: Mapping[str, Sequence[str]]) -> dict[str, Floats]:
    """Each arm's columns, as a seeds-by-rows matrix."""
    return {arm: np.stack([table.frame[name].to_numpy() for name in names[arm]]) for arm in names}


def judge_table(
    table: Table,
    request: CompareRequest | Study,
    names: Mapping[str, Sequence[str]],
    arms: Arms,
    checks: Sequence[Check],
    home: Path,
) -> Verdict:
    """The verdict on `arms`, whose columns have these `names`. It counts as a look."""
    budget, rule, frame = request.budget, request.gate, table.frame
    unnamed = names.keys() & {INCUMBENT} if isinstance(request, Study) else names.keys()
    arms = arms.named({arm: _one_name(names[arm]) for arm in unnamed})
    positive = None if table.unlabelled else table.labels
    roles = table.roles()
    scored = [name for arm in names for name in names[arm]]
    named = {request.label, request.label_time, *scored, *request.segments}
    named |= {getattr(request, role) for role in ROLES}
    others = frame[[name for name in frame if name not in named]]
    rows, copies = _rows(roles, positive, arms.scores, others)

    def look(folds: Sequence[ScoredFold]) -> Look:
        rows = folds[0].rows
        deployment = asdict(Deployment(arms.shipped, arms.thresholds))
        asked = question(rows, arms.scores, budget, rule, deployment, request.seed)
        old = [name for arm in arms.baselines for name in names[arm]]
        found = fingerprints(table, request, ignore=scored, scores=old[:1])
        terms = decision_rule(request, budget, rule, baselines=old)
        if rule.is_continuous:
            kind = log_kind(terms, scored, monitor.Schedule.of(rows, budget, rule).start)
            found[kind] = scored_positives(rows, (seeds[0] for seeds in arms.scores.values()))
        planned, alpha = rule.planned_looks, alpha_per_look(rule)
        return record_look(
            home, asked, found, planned=planned, alpha=alpha, rule=terms, pooled=rule.is_continuous
        )

    answers, command = answers_of(request), audit_command(request, others)
    checks = [*checks, *copies]
    return _judge(rows, arms, rule, budget, checks, request.seed, look, answers, command)


def _one_name(columns: Sequence[str]) -> str:
    """Such as `live`, or `new_1..new_5` for the columns of several seeds."""
    return "..".join(dict.fromkeys([columns[0], columns[-1]]))


def _rows(
    columns: RoleColumns,
    positive: NDArray[np.bool_] | None,
    scores: Mapping[str, Floats],
    others: pd.DataFrame | None = None,
) -> tuple[Rows, list[Check]]:
    """The rows to judge, and what was found of copies among them."""
    if positive is None:
        return columns.rows(_no_labels(scores[BASELINE]), labelled=False), []
    rows, checks = scored_rows(columns, positive, list(scores.values()), others)
    return rows, [*checks, *check_duplicates(rows, partial(_positives, positive, scores, columns))]


def _judge(
    rows: Rows,
    arms: Arms,
    rule: Gate,
    budget: Budget | None,
    checks: Sequence[Check],
    seed: int,
    look: Callable[[Sequence[ScoredFold]], Look],
    answers: Answers | None,
    command: str,
) -> Verdict:
    """Rows without labels, or too few to judge, use up no look."""
    if rule.is_continuous:
        monitor.require_frozen(rows, arms)
    if not rows.labelled:
        checks = [check for check in checks if check.name in _DROPPING]
        if answers is None:
            return gate(rows, arms, rule, budget=budget, checks=checks)
    folds = [ScoredFold(rows, arms)]
    if answers is not None:
        [(rows, *_)] = folds = with_sure_labels(folds, budget)
    checks = [*checks, *pool_checks({"test": rows}, budget, rule.metric)]
    if failures(checks):
        return rejected(checks, budget=budget, gate=rule, rows=rows)
    return gate_reviewed(folds, rule, budget, checks, look, seed, answers, command)


@dataclass(frozen=True, slots=True)
class Deployment:
    """Which of the user's models would ship, and from what score each alerts.

    `thresholds` is empty unless the metric judges every model at one. The ledger hashes the names
    of these fields.
    """

    shipped: Shipped | None
    thresholds: Thresholds

    @classmethod
    def given(
        cls,
        gate: Gate,
        baseline: Floats,
        challenger: Floats,
        *,
        shipped: int | None,
        threshold: object,
        baseline_threshold: object,
    ) -> Self:
        """Check the settings against the two arms' seeds-by-rows scores. None is not given."""
        if gate.utility:
            thresholds = {
                BASELINE: _for_seeds("baseline_threshold", baseline_threshold, baseline, gate),
                CHALLENGER: _for_seeds("threshold", threshold, challenger, gate),
            }
            index = 0 if shipped is None and len(challenger) == 1 else shipped
            return cls(None if index is None else Shipped(index), thresholds)
        if baseline_threshold is not None:
            raise BandgateError(
                f"baseline_threshold: {metric_title(gate.metric)} judges the ranking, not a "
                "threshold. Leave it out, or choose a metric such as f1."
            )
        if threshold is None:
            return cls(None if shipped is None else Shipped(shipped), {})
        cut = _finite("threshold", threshold)
        if shipped is None and len(challenger) > 1:
            raise BandgateError(
                f"threshold: the challenger has {len(challenger):,} seeds. Name its seed with "
                "`shipped`."
            )
        return cls(Shipped(shipped or 0, cut), {})


def _for_seeds(name: str, given: object, seeds: Floats, gate: Gate) -> list[float]:
    """One number serves every seed. Scores that are all 0 or 1 are answers already."""
    if given is None:
        if not ((seeds == 0) | (seeds == 1)).all():
            raise BandgateError(
                f"{name}: {metric_title(gate.metric)} judges each model's yes or no. Give the "
                "score from which it alerts, fixed on other rows than these."
            )
        given = _BETWEEN_NO_AND_YES
    numbers = [_finite(name, each) for each in np.ravel(np.array(given, object))]
    if len(numbers) not in (1, len(seeds)):
        raise BandgateError(
            f"{name}: there are {len(numbers):,}, for {len(seeds):,} score columns. Give one for "
            "all, or one for each."
        )
    return numbers * (len(seeds) // len(numbers))


def _finite(name: str, given: object) -> float:
    if not isinstance(given, Real) or not math.isfinite(given):
        raise BandgateError(f"{name}: it is {given!r}. Give a finite number.")
    return float(given)


def _section(kind: type[_Section], **settings: object) -> _Section:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise BandgateError(str(first["ctx"]["error"])) from None
        name = str(first["loc"][0])
        if cause := first.get("ctx", {}).get("error"):
            raise BandgateError(f"{name}: {cause}") from None
        advice = first["msg"].replace("Input should", "It should")
        raise BandgateError(f"{name}: it is {settings[name]!r}. {advice}.") from None


def _scores(given: ArrayLike, arm: str, count: int, kept: NDArray[np.bool_] | None) -> Floats:
    """A row that is dropped needs no score."""
    given = parsed_numbers(given, arm)
    if kept is not None:
        given, count = numbers_per_row(given, arm, count, stacked=True)[:, kept], int(kept.sum())
    return finite_numbers(given, arm, count, stacked=True)


def _no_labels(scores: ArrayLike) -> np.ndarray:
    try:
        return np.zeros(np.shape(scores)[-1], bool)
    except (IndexError, ValueError):
        raise BandgateError("baseline: give one score per row, for each seed.") from None


def _whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise BandgateError(f"{name}: it is {value!r}. Give a whole number from {least}.")
    return int(value)


def _positives(
    positive: np.ndarray, scores: Mapping[str, Floats], columns: RoleColumns
) -> pd.DataFrame:
    """The positive rows of the table that these columns would make."""
    others = (columns.id, columns.weight, columns.amount, *columns.segments.values())
    cells = [seed for seeds in scores.values() for seed in seeds[:, positive]]
    cells += [column[positive].to_numpy() for column in others if column is not None]
    return pd.DataFrame({str(at): each for at, each in enumerate(cells)})


def _one_or_each(numbers: tuple[float, ...]) -> float | tuple[float, ...] | None:
    return numbers[0] if len(numbers) == 1 else numbers or None
