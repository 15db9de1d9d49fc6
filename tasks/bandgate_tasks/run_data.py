"""What MLflow is told about a study, a fit and a verdict, and the saved views of its run table.

MLflow has no public API for views: its UI keeps each as a tag of the experiment. A release that
cannot read one leaves it out of its Views menu.
"""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean

from bandgate.core.digests import safe_name
from bandgate.gate.verdict import Estimate, ExtraCatches, RelativeLift, Verdict
from bandgate.report.names import role
from bandgate.steps.fit import Fit
from bandgate.study import Study

_LONGEST_PARAM = 6000  # MLflow cuts longer ones in silence


@dataclass(frozen=True, slots=True)
class Entries:
    """One batch for one run. A curve maps steps to values. What is None is not logged."""

    params: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str | None] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    curves: Mapping[str, Mapping[int, float | None]] = field(default_factory=dict)


def of_study(study: Study) -> Entries:
    """The study's settings, to filter runs by. The artifact study.yaml holds them in full."""
    settings = study.model_dump(mode="json", exclude_none=True, exclude={"format", "read"})
    sections = {
        f"{name}.{k}": v for name in ("gate", "split") for k, v in settings.pop(name).items()
    }
    params = {key: _text(value) for key, value in (settings | sections).items()}
    return Entries(params=params, tags={"stage": "study"})


def of_fit(fit: Fit) -> Entries:
    """A fit's settings, its result on validation and its training curves."""
    job, record = fit.job, fit.record()
    settings = {f"with.{safe_name(key)}": value for key, value in job.settings.items()}
    recipe = {"loss", "learner", "estimator"}
    params = {"arm": job.name, "seed": job.seed, **job.arm.model_dump(include=recipe)}
    params["fold"] = (job.stage == "seed" and job.fold.number) or None
    return Entries(
        params={
            key: _text(value) for key, value in (params | settings).items() if value is not None
        },
        tags={"stage": job.stage, "reused": _text(fit.ref.reused), "failure": fit.failure},
        metrics={
            f"validation_{safe_name(job.objective.metric)}": fit.value,
            "fit_seconds": fit.ref.seconds,
        },
        curves={
            f"curve/{safe_name(name)}": dict(zip(record.steps, values, strict=True))
            for name, values in record.curves.items()
        }
        if record
        else {},
    )


def of_test_result(fit: Fit, verdict: Verdict) -> Entries:
    """A fresh-seed fit's result on its own test rows, and its lift over the baseline there.

    A refit has no test rows, and labels that cannot compare the arms give no result.
    """
    job = fit.job
    if job.stage == "refit":
        return Entries(tags={"role": "refit" if verdict.refit else None})
    tags = {"role": role(verdict, job.name) or None}
    seeds, at = verdict.arms[job.name].seeds if verdict.arms else (), job.number - 1
    if at >= len(seeds) or (value := seeds[at]) is None:
        return Entries(tags=tags)
    baseline = _baseline_beside(verdict, at)
    lift = None if baseline is None else value - baseline
    return Entries(
        tags=tags, metrics={f"test_{safe_name(verdict.metric)}": value, "test_lift": lift}
    )


def _baseline_beside(verdict: Verdict, seed: int) -> float | None:
    """The baseline's result in the fold of that seed. A model in use lists only its pooled one."""
    if not verdict.folds:
        return verdict.arms[str(verdict.baseline)].value
    seeds = verdict.arms[str(verdict.challenger)].seeds
    per_fold = len(seeds) // len(verdict.folds)
    if (lift := verdict.folds[fold := seed // per_fold].lift) is None:
        return None
    return fmean(each or 0 for each in seeds[fold * per_fold :][:per_fold]) - lift.value


def of_verdict(verdict: Verdict) -> Entries:
    """The decision and its figures. Where a name had to be made safe, a tag keeps the original."""
    metrics = _interval("lift", verdict.lift) | _interval("value_lift", verdict.value_lift)
    metrics |= _interval("relative_lift", verdict.relative_lift)
    metrics |= _interval("extra_catches", verdict.extra_catches)
    for number, fold in enumerate(verdict.folds, start=1):
        metrics[f"fold_lift/{number}"] = fold.lift.value if fold.lift else None
    metrics |= _interval("shipped_lift", verdict.shipped.lift if verdict.shipped else None)
    metrics |= {f"rows/{split}": count for split, count in (verdict.rows or {}).items()}
    metrics |= {f"positives/{split}": count for split, count in (verdict.positives or {}).items()}
    names = {f"{safe_name(verdict.metric)}/{safe_name(name)}": name for name in verdict.arms}
    metrics |= {key: verdict.arms[name].value for key, name in names.items()}
    for segment in verdict.segments:
        key = f"segment_lift/{safe_name(segment.column)}/{safe_name(segment.name)}"
        names[key] = f"{segment.column}: {segment.name}"
        metrics[key] = segment.lift.value if segment.lift else None
    metrics |= _true_aucs(verdict)
    tags = {
        "verdict": verdict.verdict.value,
        "baseline": verdict.baseline,
        "challenger": verdict.challenger,
        "rule_changed": "true" if verdict.looks and verdict.looks.changes else None,
        "look": str(verdict.looks.number) if verdict.looks else None,
        "mlflow.note.content": _as_plain_markdown(" ".join(verdict.reasons)),
    }
    tags |= {key: str(value) for key, value in verdict.provenance.items() if "sha256" in key}
    tags |= {f"name/{key}": name for key, name in names.items() if "." in key}
    return Entries(tags=tags | _worst_statuses(verdict), metrics=metrics)


def _true_aucs(verdict: Verdict) -> dict[str, float | None]:
    arms = verdict.pu_auc.arms if verdict.pu_auc else {}
    return {
        f"pu_auc_{end}/{safe_name(name)}": getattr(interval, end)
        for name, interval in arms.items()
        for end in ("observed", "low", "high")
        if interval
    }


def _worst_statuses(verdict: Verdict) -> dict[str, str | None]:
    order = ["pass", "unknown", "warn", "fail"]
    checks = sorted(verdict.checks, key=lambda check: order.index(check.status))
    return {f"check/{safe_name(check.name)}": check.status.value for check in checks}


def _interval(
    key: str, estimate: Estimate | RelativeLift | ExtraCatches | None
) -> dict[str, float | None]:
    if estimate is None:
        return {}
    return {key: estimate.value, f"{key}_low": estimate.low, f"{key}_high": estimate.high}


def _text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_PARAM else "(too long for a parameter: see study.yaml)"


def _as_plain_markdown(text: str) -> str:
    """MLflow renders a run's note as Markdown, and reasons quote users' names."""
    return "".join(f"&#{ord(c)};" if c in "\\`*_[]<>&!#|~" else c for c in text[:1000])


_ARMS_SHOWN = 12  # a tag holds 5,000 characters


def saved_views(verdict: Verdict) -> dict[str, str]:
    """The experiment's tags: this run's arms, and every run's verdict, once there are arms."""
    if not verdict.arms:
        return {}
    metric = safe_name(verdict.metric)
    arms = _view(
        "Arms of the latest run",
        f"tags.stage = 'seed' and tags.mlflow.parentRunId = '{verdict.mlflow_run_id}'",
        metrics=[f"test_{metric}", "test_lift", f"validation_{metric}", "fit_seconds"],
        tags=["role"],
        groupBy={
            "aggregateFunction": "average",
            "groupByKeys": [{"mode": "param", "groupByData": "arm"}],
        },
    )
    results = [f"{metric}/{safe_name(name)}" for name in verdict.arms][:_ARMS_SHOWN]
    verdicts = _view(
        "Verdicts",
        "tags.stage = 'study'",
        metrics=["lift", "lift_low", "lift_high", *results],
        tags=["verdict", "challenger", "baseline"],
    )
    return {"mlflow.sharedViewState.arms": arms, "mlflow.sharedViewState.verdicts": verdicts}


def _view(name: str, runs: str, *, metrics: list[str], tags: list[str], **more: object) -> str:
    columns = [*(f"tags.`{key}`" for key in tags), *(f"metrics.`{key}`" for key in metrics)]
    state = {"searchFilter": runs, "selectedColumns": columns, "columnOrder": columns, **more}
    now = int(time.time() * 1000)
    return json.dumps({"name": name, "createdAt": now, "state": json.dumps(state)})
