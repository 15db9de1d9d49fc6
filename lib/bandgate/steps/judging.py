"""Reading the test rows, once, and putting the fresh-seed fits through the gate."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from bandgate.checks import Check, Status
from bandgate.judge import selection
from bandgate.judge.gate import decide
from bandgate.judge.pu import assess
from bandgate.judge.results import Scores, Verdict
from bandgate.judge.rule import alpha_per_look
from bandgate.learn.fractional.calibration import Calibration
from bandgate.learn.record import FitFailed
from bandgate.ledger import question, record_look
from bandgate.metrics import Floats
from bandgate.serving import checked_scores
from bandgate.steps.fitting import Fit
from bandgate.steps.searching import by_arm
from bandgate.steps.weighing import reweighting
from bandgate.study import INCUMBENT, Study

_CONTRASTS = [("pauc", "ce")]


def gate(study: Study, challenger: str, fits: Sequence[Fit], checks: Sequence[Check]) -> Verdict:
    """Freeze the shipped model and thresholds, then score the test rows, count the look, decide."""
    seeds, dataset = by_arm(fits), fits[0].job.dataset
    validation = _scores(fits, "validation", Fit.validation_scores)
    shipped = selection.ship(validation, challenger, study.budget, study.gate.metric)
    thresholds = selection.freeze(validation, study.budget, study.gate.metric)

    test, marks = _scores(fits, "test", _test_scores), dataset.split("test").marks
    choices = (challenger, shipped.index, thresholds, study.seed)
    asked = question(test.rows, test.arms, study.budget, study.gate, *choices)
    alpha = alpha_per_look(study.gate)
    look = record_look(dataset.store.home, asked, marks, planned=study.gate.looks, alpha=alpha)
    return decide(
        test,
        budget=study.budget,
        gate=study.gate,
        baselines=study.baselines,
        challenger=challenger,
        shipped=shipped,
        thresholds=thresholds,
        reweighting=reweighting(dataset),
        checks=[
            *checks,
            *_training_checks(seeds, gated={challenger, *study.baselines}),
            *_calibration_checks(seeds, shipped.index),
        ],
        contrasts=[pair for pair in _CONTRASTS if set(pair) <= seeds.keys()],
        look=look.number,
        spent=look.spent,
        seed=study.seed,
    )


def infer_pu_auc(study: Study, verdict: Verdict, fits: Sequence[Fit]) -> Verdict:
    """Add each arm's true AUC on the test rows. With confirmed negatives the prior is zero."""
    test = _scores(fits, "test", _test_scores)
    found = assess(
        test.rows,
        test.arms,
        unlabeled=study.unlabeled,
        prior=study.prior,
        confidence=study.gate.confidence,
        baseline=verdict.baseline,
        challenger=verdict.challenger,
        shipped_index=verdict.shipped.index if verdict.shipped else 0,
    )
    return verdict.model_copy(update={"pu_auc": found})


def _scores(fits: Sequence[Fit], name: str, score: Callable[[Fit], Floats]) -> Scores:
    split = fits[0].job.dataset.split(name)
    arms = {} if split.incumbent is None else {INCUMBENT: split.incumbent[None]}
    arms |= {arm: np.stack([score(fit) for fit in seeds]) for arm, seeds in by_arm(fits).items()}
    return Scores(split.rows, arms)


def _test_scores(fit: Fit) -> Floats:
    """NaN throughout if the model is missing or cannot score the rows: a seed is never dropped."""
    dataset = fit.job.dataset

    def build(out: Path) -> None:
        features = dataset.split("test").features
        scores: Floats = np.full(len(features), np.nan, np.float32)
        if not fit.failure:
            with suppress(FitFailed):
                scores = checked_scores(fit.scorer(), features)
        np.save(out / "scores.npy", scores)

    ref = dataset.store.ensure("test", {"fit": fit.ref.key, "model": fit.ref.content}, build)
    return np.load(dataset.store.path(ref) / "scores.npy")


def _training_checks(seeds: Mapping[str, Sequence[Fit]], gated: set[str]) -> list[Check]:
    """A fault in the challenger or a baseline blocks adoption. In another arm it only warns."""
    checks = [
        Check("training", Status.FAIL if name in gated else Status.WARN, message)
        for name, fits in seeds.items()
        for message in _faults(name, fits)
    ]
    count = sum(map(len, seeds.values()))
    return checks or [Check("training", Status.PASS, f"All {count} fits ended without a fault.")]


def _calibration_checks(seeds: Mapping[str, Sequence[Fit]], shown: int) -> list[Check]:
    found = {name: Calibration.load(fits[shown].model_folder) for name, fits in seeds.items()}
    return [calibration.check(name) for name, calibration in found.items() if calibration]


def _faults(name: str, fits: Sequence[Fit]) -> list[str]:
    numbers: dict[str, list[str]] = {}
    for fit in fits:
        record = fit.record()
        for fault in [fit.failure] if fit.failure else record.problems if record else []:
            numbers.setdefault(fault, []).append(str(fit.job.number))
    return [f"{name}, seed {', '.join(each)}: {fault}" for fault, each in numbers.items()]
