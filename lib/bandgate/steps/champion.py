"""The registered champion as a baseline: scored by its own encoder, on rows that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.budget import Period
from bandgate.checks import Check, Status, failures
from bandgate.data.names import name_key
from bandgate.data.seen import Digests, Key, Seen, in_parts, row_digests
from bandgate.data.table import Table
from bandgate.data.times import to_times
from bandgate.errors import BandgateError, listing
from bandgate.judge.cases import period_starts
from bandgate.judge.pool import pool_checks
from bandgate.judge.yardsticks import budget_in_force
from bandgate.learn.record import FitFailed
from bandgate.progress import log
from bandgate.serving import Model, checked_scores
from bandgate.steps.dataset import (
    CHAMPION_SCORES,
    UNSEEN,
    ScoredChampion,
    StoredDataset,
    read_checks,
    write_checks,
)
from bandgate.steps.packing import Pack, plugins_digest
from bandgate.steps.preparing import Sources
from bandgate.steps.tables import reload
from bandgate.steps.versions import versions
from bandgate.study import Study

_CHECK = "champion"
_START_AFRESH = "or give the study a new name to start without a champion"
_MOSTLY = 0.5


@dataclass(frozen=True, slots=True)
class Champion:
    """The model version that bears the alias `champion`, downloaded."""

    version: int
    pack: Pack

    @property
    def title(self) -> str:
        return f"The champion, version {self.version},"


def against(study: Study, champion: Champion | None) -> Study:
    """The study with its champion among the baselines. One that names a champion must have one."""
    if champion:
        return study.with_champion()
    if study.champion in study.baselines:
        raise BandgateError(
            f"gate.baselines names {study.champion!r}, but the registry in use has no champion of "
            f"{study.name!r}. Check MLFLOW_TRACKING_URI and BANDGATE_HOME, or remove that name: a "
            "champion joins the baselines by itself."
        )
    return study


def enter(
    study: Study, sources: Sources, dataset: StoredDataset, champion: Champion | None
) -> tuple[StoredDataset, list[Check]]:
    """The dataset with the champion's scores, and without the test rows that it has seen."""
    if champion is None:
        return dataset, []
    log.info("Scoring the champion, version %d", champion.version)
    model = _load(champion)

    def build(out: Path) -> None:
        write_checks(out, _score(study, sources, champion, model, out))

    inputs = {
        "champion": [champion.version, champion.pack.digest(), plugins_digest(model.card.arm)],
        "dataset": dataset.ref.key,
        "period": _period(study),
        "code": versions(),
    }
    ref = dataset.store.ensure("champion", inputs, build)
    checks = read_checks(dataset.store, ref)
    if not champion.pack.has_its_code(model.card):
        message = (
            f"{champion.title} is loaded by {model.card.arm.learner}, whose code has changed "
            "since. Check that it still gives the scores that it gives in production."
        )
        checks.append(Check("champion-code", Status.WARN, message))
    if failures(checks):
        return dataset, checks
    dataset = replace(dataset, champion=ScoredChampion(champion.version, model.card.threshold, ref))
    if dataset.unseen() is not None:
        checks += _check_what_is_left(study, dataset)
    return dataset, checks


def _load(champion: Champion) -> Model:
    try:
        return Model.load(champion.pack.model_folder)
    except BandgateError as error:
        raise BandgateError(f"{champion.title} cannot be loaded. {error}") from None


def _score(
    study: Study, sources: Sources, champion: Champion, model: Model, out: Path
) -> list[Check]:
    """Store the scores of the unseen test rows, and which rows those are."""
    (tables, parts), seen = reload(study, sources), champion.pack.seen()
    frames = [_needed(table, model, seen.key) for table in tables]
    wanted = [*model.encoding.names, *([seen.key.column] if seen.key else [])]
    if missing := [name for name in wanted if any(name not in frame for frame in frames)]:
        message = (
            f"{champion.title} needs the column(s) {listing(missing)}, which the data no longer "
            f"has. Export them again, under `exclude` if new models may not use them, "
            f"{_START_AFRESH}."
        )
        return [Check(_CHECK, Status.FAIL, message, observed=len(missing), required=0)]

    test, others = parts["test"], np.concatenate([parts["train"], parts["validation"]])
    try:
        tested = _digests(study, frames[-1], test, model, seen)
        rest = _digests(study, frames[0], others, model, seen)
    except BandgateError as error:
        raise BandgateError(f"{champion.title} cannot read today's rows. {error}") from None
    known = seen.among(tested, rest)
    if period := _period(study):  # a period's budget is for all of its rows
        periods = period_starts(tables[-1].frame[study.time].to_numpy()[test], period)
        known = np.isin(periods, periods[known])
    checks = [_check_unseen(champion, known), *_check_recognised(champion, seen, tested, rest)]
    if failures(checks):
        return checks
    if known.any():
        np.save(out / UNSEEN, np.flatnonzero(~known))
    try:
        features = model.encoding.transform(frames[-1], test[~known])
        np.save(out / CHAMPION_SCORES, checked_scores(model.scorer, features))
    except FitFailed as error:
        message = f"{champion.title} cannot be judged. {error} Roll it back, {_START_AFRESH}."
        return [Check(_CHECK, Status.FAIL, message)]
    return checks


def _needed(table: Table, model: Model, key: Key | None) -> pd.DataFrame:
    """The champion's columns under its own names. Today's key stands in for one that is gone."""
    frame, today = table.frame, Key.of(table.layout)
    spelling = {name_key(name): name for name in frame}
    wanted = [*model.encoding.names, *([key.column] if key else [])]
    found = {name: name if name in frame else spelling.get(name_key(name)) for name in wanted}
    if key and today and key.role == today.role:
        found[key.column] = found[key.column] or today.column
    return pd.DataFrame({ours: frame[name] for ours, name in found.items() if name}, copy=False)


def _digests(
    study: Study, frame: pd.DataFrame, rows: NDArray[np.intp], model: Model, seen: Seen
) -> Digests:
    keys = frame[seen.key.column].take(rows) if seen.key else None
    if seen.key and seen.key.role == "time":
        keys = to_times(keys, study.read)
    encoded = (model.encoding.transform(frame, rows[some]) for some in in_parts(len(rows)))
    return row_digests(encoded, seen.key, keys)


def _period(study: Study) -> Period | None:
    budget = budget_in_force(study.budget, study.gate.metric)
    return budget.period if budget else None


def _check_unseen(champion: Champion, known: NDArray[np.bool_]) -> Check:
    count, rows = int(known.sum()), len(known)
    if not count:
        message = f"{champion.title} learnt from none of the {rows:,} test rows."
        return Check(_CHECK, Status.PASS, message, observed=0, required=0)
    if count == rows:
        message = (
            f"{champion.title} may have learnt from every one of the {rows:,} test rows. Test on "
            f"newer rows, restore the split that it had, {_START_AFRESH}."
        )
        return Check(_CHECK, Status.FAIL, message, observed=count, required=0)
    message = (
        f"{champion.title} may have learnt from {count:,} of the {rows:,} test rows, so every arm "
        f"is judged on the other {rows - count:,}. To lose none, keep `split` as it was, and name "
        "`time` or `group`: without either, a change of features deals the rows again."
    )
    return Check(_CHECK, Status.WARN, message, observed=count, required=0)


def _check_recognised(champion: Champion, seen: Seen, *today: Digests) -> Sequence[Check]:
    """Times stay as they are. Identifiers and features can be written anew, and then hide a row."""
    if seen.key and seen.key.role == "time":
        return []
    joined = {kind: np.concatenate([part[kind] for part in today]) for kind in today[0]}
    if (share := seen.recognised(joined)) >= _MOSTLY:
        return []
    message = (
        f"{champion.title} learnt from rows of which only {share:.0%} are in today's data. If the "
        "others were rewritten and not removed, some are among the test rows, which flatters it. "
        "Name `time`, or a `group` that stays the same, by which rows are always recognised."
    )
    return [Check("champion-rows", Status.UNKNOWN, message, observed=share)]


def _check_what_is_left(study: Study, dataset: StoredDataset) -> list[Check]:
    found = pool_checks({"test": dataset.test_rows()}, study.budget, study.gate.metric)
    opening = "Without the rows that the champion has seen:"
    return [
        replace(check, name=f"{_CHECK}-{check.name}", message=f"{opening} {check.message}")
        for check in found
        if check.status is not Status.PASS
    ]
