"""What a verdict says about its run, beyond the decision: splits, fits and provenance."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from itertools import chain
from statistics import fmean

import numpy as np
from pydantic import JsonValue

from bandgate.core.digests import fingerprint
from bandgate.core.rows import Rows
from bandgate.data.folds import SPLITS
from bandgate.gate.budget_curve import with_review_cost
from bandgate.gate.selection import budget_share
from bandgate.gate.verdict import ArmResult, Driver, Span, Verdict
from bandgate.pu_auc.results import PuAucStudy
from bandgate.state.store import versions
from bandgate.steps.dataset import StoredDataset
from bandgate.steps.fit import Fit, by_arm, last_fold
from bandgate.steps.judge import tested_fit
from bandgate.steps.load import Sources
from bandgate.study import Study
from bandgate.study.sections import COVERAGE

_DRIVERS_SHOWN = 15
_ALERTS_SHUFFLED = 2000


@dataclass(frozen=True, slots=True)
class Record:
    """What is known of a run besides its verdict. One that stopped early lacks the later parts."""

    study: Study
    sources: Sources | None
    run_id: str | None
    dataset: StoredDataset | None = None
    fits: Sequence[Fit] = ()
    pu_auc: PuAucStudy | None = None


def describe(verdict: Verdict, run: Record) -> Verdict:
    """The gate's verdict, with all that only its run knows."""
    known = {
        "study": run.study.name,
        "mlflow_run_id": run.run_id,
        "label_delay": run.study.model_dump(mode="json")["label_delay"],
        "pu_auc": run.pu_auc,
        "provenance": verdict.provenance | _search(run) | _provenance(run),
    }
    if run.dataset:
        known |= _splits(run.dataset)
    if run.dataset and run.fits:
        seeds, last = by_arm(run.fits), by_arm(last_fold(run.fits))
        shown = verdict.shipped.index if verdict.shipped else 0
        registered = {b.is_anchor: b.version for b in run.dataset.baselines if b.version}
        known["arms"] = {
            name: _described(result, seeds[name], last[name][shown]) if name in seeds else result
            for name, result in verdict.arms.items()
        }
        known["champion_version"] = registered.get(False)
        known["anchor_version"] = registered.get(True)
        known["diagnosis"] = _diagnosis(run.study.baselines[0], run.dataset, last)
        known["drivers"] = _drivers(verdict, run.fits, run.study.seed)
        known["reasons"] = (*verdict.reasons, *_of_the_folds(run.study, run.dataset))
    return with_review_cost(verdict.model_copy(update=known), run.study.review_cost)


def _provenance(run: Record) -> dict[str, JsonValue]:
    """Which study, data and code gave the verdict."""
    code, files = dict(versions()), asdict(run.sources) if run.sources else {}
    in_use = run.dataset.baselines if run.dataset else ()
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        **{f"{role}_sha256": digest for role, digest in files.items() if digest},
        **{f"{live.name}_model": live.source for live in in_use if live.source},
        "study_sha256": fingerprint(run.study.model_dump(mode="json")),
        "code_sha256": code.pop("source"),
        "versions": ", ".join(f"{name} {version}" for name, version in code.items()),
    }


def _search(run: Record) -> dict[str, JsonValue]:
    if not run.fits:
        return {}
    return {
        "challengers_tried": len(run.study.challengers),
        "trials_per_arm": run.study.trials,
        "seeds": list(dict.fromkeys(fit.job.seed for fit in run.fits)),
    }


def _splits(dataset: StoredDataset) -> dict[str, object]:
    """Each split's size and span of time: the last fold's, but the test rows of all folds."""
    splits = {name: dataset.folds[-1].split(name).rows for name in SPLITS}
    splits["test"] = dataset.test_rows()
    spans = {name: span for name, rows in splits.items() if (span := span_of(rows))}
    return {
        "rows": {name: len(rows) for name, rows in splits.items()},
        "positives": {name: rows.positives for name, rows in splits.items()},
        "spans": spans or None,
    }


def span_of(rows: Rows) -> Span | None:
    """The rows' first and last day, if they have times."""
    if rows.times is None or not len(rows):
        return None
    return Span(first=_day(rows.times.min()), last=_day(rows.times.max()))


def _of_the_folds(study: Study, dataset: StoredDataset) -> list[str]:
    """Which folds were judged, if not all."""
    if not study.folds or len(dataset.folds) == study.folds:
        return []
    return [
        f"Only {len(dataset.folds)} of the {study.folds} folds could be judged, since a registered "
        "model has learnt from the rows of the others."
    ]


def _described(result: ArmResult, fits: Sequence[Fit], shown: Fit) -> ArmResult:
    values = [fit.value for fit in fits if fit.value is not None]
    record, job = shown.record(), shown.job
    return result.model_copy(
        update={
            "fit_seconds": round(sum(fit.ref.seconds for fit in fits), 3),
            "recipe": fits[0].job.arm.recipe,
            "history": bool(job.encoding().transforms) if job.fold.encoding().transforms else None,
            "settings": fits[0].job.settings,
            "validation": fmean(values) if len(values) == len(fits) else None,
            "training": asdict(record) if record else None,
        }
    )


def _diagnosis(
    baseline: str, dataset: StoredDataset, seeds: Mapping[str, Sequence[Fit]]
) -> dict[str, JsonValue] | None:
    """From the first baseline. The first arm stands in for a champion, which may know the rows."""
    from bandgate.learn.diagnosis import diagnose  # scikit-learn is slow to import

    fits = seeds.get(baseline) or next(iter(seeds.values()))
    fold, objective = fits[0].job.fold, fits[0].job.objective
    if objective.metric != COVERAGE or fold.split("validation").rows.is_partly_reviewed:
        return None
    candidates = chain(
        (live.validation(fold) for live in dataset.baselines if live.name == baseline),
        (fit.validation_scores() for fit in fits if not fit.failure),
    )
    if (scores := next((each for each in candidates if each is not None), None)) is None:
        return None
    rows = fold.split("validation").rows
    return asdict(diagnose(rows.labels, scores, budget_share(rows, objective.budget), rows.weights))


def _drivers(verdict: Verdict, fits: Sequence[Fit], seed: int) -> tuple[Driver, ...]:
    """Give the validation alerts other rows' values of one feature, and see how many drop out."""
    if (shipped := tested_fit(verdict, fits)) is None:
        return ()
    fit, threshold = shipped
    rng, scorer, own = np.random.default_rng(seed), fit.scorer(), fit.job.encoding().names
    features = fit.job.fold.split("validation").features
    alerts = np.flatnonzero(fit.validation_scores() >= threshold)
    if not len(alerts):
        return ()
    alerted = features[rng.choice(alerts, _ALERTS_SHUFFLED)]
    donors = features[rng.integers(len(features), size=_ALERTS_SHUFFLED)]
    drivers = []
    for column, name in enumerate(fit.job.fold.encoding().names):
        if name not in own:
            continue
        shuffled = alerted.copy()
        shuffled[:, column] = donors[:, column]
        drivers.append(Driver(feature=name, share=float(np.mean(scorer(shuffled) < threshold))))
    return tuple(sorted(drivers, key=lambda driver: -driver.share)[:_DRIVERS_SHOWN])


def _day(time: np.datetime64) -> str:
    return str(time.astype("datetime64[D]"))
