"""Between scored rows and the gate: an audit's answers, and whose alerts the labels come from."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from bandgate.core.budget import Budget
from bandgate.core.checks import Check, Status
from bandgate.core.errors import BandgateError
from bandgate.core.rows import Rows
from bandgate.data.reviews import Mask, Reviews, spelling_keys, yes_or_no
from bandgate.gate import unreviewed
from bandgate.gate.arms import Evaluation, ScoredFold, require_alike
from bandgate.gate.audit import Answers, audited
from bandgate.gate.catches import Alerted
from bandgate.gate.decision import gate_folds, unjudged_arms
from bandgate.gate.verdict import AuditSummary, Decision, Verdict
from bandgate.io.cells import counted, first, shown
from bandgate.io.reader import read, read_frame
from bandgate.io.request import Request
from bandgate.metrics import Floats
from bandgate.state.ledger import Look
from bandgate.study import Gate, Study
from bandgate.study.requests import CompareRequest
from bandgate.study.sections import COVERAGE

PROPENSITY, LABEL = "propensity", "label"
"""An audit's columns, after the id."""
_FILE = "audit.xlsx"
STUDY_COMMAND = f"bandgate audit STUDY --out {_FILE}"
_LIKE_AN_ID, _IDS_TRIED = re.compile(r"(?i:^|[\W_])(?i:id)$|[a-z](Id|ID)$"), 10_000


def array_command(budget: Budget | None, *, reviewed: bool) -> str:
    """The `audit` command for a caller's arrays, once they are saved as a table."""
    flags = "--reviewed REVIEWED " if reviewed else ""
    return (
        f"bandgate audit FILE --id ID --label LABEL {flags}--baseline BASELINE --challenger "
        f"CHALLENGER --budget {budget or 'BUDGET'} --out {_FILE}"
    )


def audit_command(request: CompareRequest | Study, others: pd.DataFrame) -> str:
    """The `audit` command for a comparison. Without an `id`, it picks one among the `others`."""
    if isinstance(request, Study):
        return STUDY_COMMAND
    likely = (name for name in others if _LIKE_AN_ID.search(name))
    name = request.id or next((n for n in likely if others[n].head(_IDS_TRIED).is_unique), None)
    rule = request.gate
    if rule.is_continuous:  # An audit is one planned look.
        rule = rule.model_copy(update={"looks": None})
    asked = request.model_copy(update={"id": name, "gate": rule})
    return asked.command("audit", ["--out", _FILE], request.file)


def answers_of(request: CompareRequest | Study) -> Answers | None:
    """Those of its `audit`, if it has one."""
    if not request.audit:
        return None
    values = request.positive, request.unreviewed, request.negative
    return read_answers(request.audit, str(request.id), *values)


def preflight(study: Study, tests: Sequence[Rows], scores: Mapping[str, Floats]) -> list[Check]:
    """What can be said of the labels beforehand, given the `scores` of the existing models."""
    if (answers := answers_of(study)) is None:
        return list(unreviewed.selective_label_checks(tests, scores, study.budget))
    count = int(answers.answered.sum())
    message = f"The audit has a label in {count:,} of its {counted(len(answers.ids), 'row')}."
    status = Status.PASS if answers.answered.all() else Status.WARN if count else Status.FAIL
    remedy = "" if status is Status.PASS else " Fill in the rest with 1 or 0."
    return [Check("audit", status, message + remedy, count, len(answers.ids))]


def read_answers(
    source: object,
    id_column: str,
    positive: str | None = None,
    unreviewed: str | None = None,
    negative: str | None = None,
) -> Answers:
    """An audit as its reviewers saved it, who may use the table's own values of the label."""
    names = (id_column, LABEL)
    if isinstance(source, pd.DataFrame):
        reading = read_frame(source, Request(Path("audit"), wanted=names, text=names))
    elif isinstance(source, str | PathLike):
        reading = read(Request(Path(source), wanted=names, text=names))
    else:
        raise BandgateError(f"audit: it is a {type(source).__name__}. Give a path or a DataFrame.")
    ids, labels = reading.frame[id_column], reading.frame[LABEL]
    yes, no, other = yes_or_no(labels)

    def refuse(cells: Mask, problem: str) -> None:
        if cells.any():
            raise BandgateError(
                f"{reading.path}, {reading.locate(first(cells))}: the label is "
                f"{shown(labels.iloc[first(cells)])}{problem}"
            )

    if unreviewed is not None:
        # Where the table's 0 means "unreviewed", the audit's still means no.
        open_ = _spelt_like(unreviewed, labels) & (other | _spelt_like("-1", labels))
        no, other = no & ~open_, other & ~open_
    if positive is not None:
        stated = _spelt_like(positive, labels)
        pair = ("1", "0") if positive.casefold() == "no" else ("yes", "no")
        words = "Write {} for a positive and {} for a negative.".format(*pair)
        refuse(stated & no, f", which means no, but is the table's `positive` value. {words}")
        if not no.any() and positive.lstrip("-").isdecimal():
            ones = _spelt_like("1", labels) & ~stated  # as in a table coded 1 and 2
            refuse(ones, f", and the table's `positive` value is {positive}. {words}")
        yes, other = yes | stated, other & ~stated
    if negative is not None:
        stated = _spelt_like(negative, labels)
        words = "Write yes for a positive and no for a negative."
        if negative.casefold() == "yes":
            words = "Write 1 for a positive and 0 for a negative."
        refuse(stated & yes, f", which means yes, but is the table's `negative` value. {words}")
        no, other = no | stated, other & ~stated
    refuse(
        other,
        ". Write 1 or yes for a positive and 0 or no for a negative, or leave it blank if the "
        "review did not settle it.",
    )
    if (nameless := ids.isna().to_numpy() & (yes | no)).any():
        raise BandgateError(
            f"{reading.path}, {reading.locate(first(nameless))}: a label has no {id_column!r}. "
            "Put its id back, or delete the line."
        )
    kept = np.flatnonzero(ids.notna())
    return Answers(
        str(reading.path),
        ids.iloc[kept].reset_index(drop=True),
        yes[kept],
        (yes | no)[kept],
        lambda row: reading.locate(int(kept[row])),
    )


def _spelt_like(value: str, labels: pd.Series) -> Mask:
    typed = pd.Series([value, *labels.dropna().unique()], dtype="str")
    keys = spelling_keys(typed)
    return labels.isin(typed[keys == keys[0]]).to_numpy()


def gate_reviewed(
    folds: Sequence[ScoredFold],
    rule: Gate,
    budget: Budget | None,
    checks: Sequence[Check],
    look: Callable[[Sequence[ScoredFold]], Look],
    seed: int,
    answers: Answers | None,
    command: str,
) -> Verdict:
    """The gate's verdict with any audit's labels, and else the `command` for one, if it needs one.

    Labels that leave most disagreements open, and so decide nothing, use up no `look`. One audit is
    one look while it is being filled in, since its blanks take their worst case.
    """
    require_alike(folds)
    asked = folds
    if answers is not None:
        before, folds = with_sure_labels(folds, budget), with_answers(folds, budget, answers)
        asked = [
            new._replace(rows=replace(new.rows, labels=old.rows.labels, reviewed=old.rows.reviewed))
            for old, new in zip(before, folds, strict=True)
        ]
    tests = [fold.rows for fold in folds]
    models = unreviewed.existing_models(folds)
    if not answers and (found := list(unreviewed.selective_label_checks(tests, models, budget))):
        verdict = unjudged_arms(folds, rule, budget=budget, checks=[*checks, *found])
        return verdict.model_copy(update={"audit_command": command})

    def gate(look: Look) -> Verdict:
        return gate_folds(folds, rule, budget=budget, checks=checks, look=look, seed=seed)

    if answers is None and not any(rows.is_partly_reviewed for rows in tests):
        return gate(look(asked))
    verdict = gate(Look(1))
    if _awaits_labels(verdict):
        verdict = verdict.model_copy(update={"looks": None})
    else:
        verdict = gate(look(asked))
    if answers is not None:
        summary = AuditSummary(rows=len(answers.ids), answered=int(answers.answered.sum()))
        return verdict.model_copy(update={"audit": summary})
    reviews = verdict.reviews
    if verdict.verdict is Decision.INCONCLUSIVE and reviews and reviews.unreviewed_disagreements:
        return verdict.model_copy(update={"audit_command": command})
    return verdict


def _awaits_labels(verdict: Verdict) -> bool:
    """One side of the disagreements, or about as many, has no label and no sample."""
    if (reviews := verdict.reviews) is None or verdict.verdict is not Decision.INCONCLUSIVE:
        return False
    return reviews.method == "bounds" and 4 * reviews.missing > reviews.disagreements


def with_answers(
    folds: Sequence[ScoredFold], budget: Budget | None, answers: Answers
) -> list[ScoredFold]:
    """The folds with an audit's labels."""
    if not answers.answered.any():
        raise BandgateError(
            f"{answers.name}: none of its {counted(len(answers.ids), 'row')} has a label yet. Fill "
            f"the column {LABEL!r} with 1 or 0."
        )
    folds = with_sure_labels(folds, budget)
    rows = audited([fold.rows for fold in folds], alerted(folds, budget), folds[-1].arms, answers)
    return [fold._replace(rows=own) for fold, own in zip(folds, rows, strict=True)]


def is_trusted(folds: Sequence[ScoredFold], budget: Budget | None) -> bool:
    """Whether something says which rows were reviewed, and the labels do not contradict it."""
    tests = [fold.rows for fold in folds]
    return all(rows.reviewed is not None for rows in tests) and not any(
        unreviewed.selective_label_checks(tests, unreviewed.existing_models(folds), budget)
    )


def with_sure_labels(folds: Sequence[ScoredFold], budget: Budget | None) -> list[ScoredFold]:
    """For an audit. Unless it is known which rows were reviewed, only a positive label is sure."""

    def stated(fold: ScoredFold) -> ScoredFold:
        rows = Reviews.plain(len(fold.rows), reviewed=False).on(fold.rows)
        return fold._replace(rows=replace(rows, labelled=True))

    return list(folds if is_trusted(folds, budget) else map(stated, folds))


def alerted(folds: Sequence[ScoredFold], budget: Budget | None) -> Alerted:
    """The rows that the gated arms alert."""
    gated = folds[-1].arms.gated
    evaluations = [Evaluation.of(fold.rows, fold.arms, budget, COVERAGE) for fold in folds]
    for arm in (a for a in gated if any(None in each.seeds[a] for each in evaluations)):
        raise BandgateError(
            f"A seed of {arm} failed, so its alerts cannot be audited. Mend its training first."
        )
    return Alerted.of(evaluations, gated)
