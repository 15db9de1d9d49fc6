"""The gate for scores that already exist: no training, no torch and no service."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from bandgate.budget import Budget
from bandgate.checks import Check, failures
from bandgate.errors import BandgateError
from bandgate.judge.columns import rows_from_arrays
from bandgate.judge.gate import decide, rejected
from bandgate.judge.pool import pool_checks
from bandgate.judge.results import Scores, Shipped, Verdict
from bandgate.judge.shadow import shadow
from bandgate.metrics import Floats, binary_labels
from bandgate.rows import Rows
from bandgate.study import Gate
from bandgate.study.gate import DEFAULT_CONFIDENCE, DEFAULT_MAX_DROP, DEFAULT_MIN_LIFT


def compare(
    labels: ArrayLike | None,
    baseline: ArrayLike,
    challenger: ArrayLike,
    *,
    budget: object,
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
    threshold: float | None = None,
    looks: int | None = None,
    look: int = 1,
) -> Verdict:
    """Whether the challenger catches over `min_lift` more of the positives within `budget`.

    Scores are `[rows]` for a fixed model, or `[seeds, rows]` for a recipe. Columns are matched by
    position. With `labels=None`, the verdict holds only alert overlap and volume.

    `groups`, or else the days of `times`, are resampled whole. The budget counts `entities` if
    given, and a row stands for its `weights`. Value caught (`amounts`) and `segments`, one column
    or several by name, may lose at most `max_drop`. `shipped` is the place, from 0, of the
    challenger's seed to deploy, and `threshold` its cut, fixed on other rows. This is verdict
    number `look` of the `looks` planned on these rows.
    """
    parsed = Budget.parse(budget)
    gate = _gate(min_lift=min_lift, confidence=confidence, max_drop=max_drop, looks=looks)
    positive = _no_labels(baseline) if labels is None else binary_labels(labels)
    rows = rows_from_arrays(
        positive,
        times=times,
        groups=groups,
        entities=entities,
        weights=weights,
        amounts=amounts,
        segments=segments,
    )
    old, new = Scores.of_pair(rows, baseline, challenger).arms.values()
    model = _shipped(shipped, threshold, len(new))
    if labels is None:
        return shadow(rows, old, new, budget=parsed, gate=gate, shipped=model)
    look, seed = _whole("look", look, 1), _whole("seed", seed, 0)
    return judge_scores(
        rows, old, new, budget=parsed, gate=gate, shipped=model, look=look, seed=seed
    )


def judge_scores(
    rows: Rows,
    baseline: Floats,
    challenger: Floats,
    *,
    budget: Budget,
    gate: Gate,
    shipped: Shipped | None = None,
    checks: Sequence[Check] = (),
    look: int = 1,
    seed: int = 0,
) -> Verdict:
    """Check that the rows are enough, then judge. A failure among `checks` rejects the data."""
    test = Scores.of_pair(rows, baseline, challenger)
    checks = [*checks, *pool_checks({"test": rows}, budget)]
    if failures(checks):
        counts = {"rows": {"test": len(rows)}, "positives": {"test": rows.positives}}
        return rejected(checks, budget=budget, gate=gate).model_copy(update=counts)
    old, new = test.arms
    return decide(
        test,
        budget=budget,
        gate=gate,
        baselines=[old],
        challenger=new,
        shipped=shipped,
        checks=checks,
        look=look,
        seed=seed,
    )


def _gate(**settings: object) -> Gate:
    try:
        return Gate.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        advice = first["msg"].replace("Input should", "It should")
        raise BandgateError(f"{name}: it is {settings[name]!r}. {advice}.") from None


def _no_labels(scores: ArrayLike) -> np.ndarray:
    try:
        return np.zeros(np.shape(scores)[-1], bool)
    except (IndexError, ValueError):
        raise BandgateError("baseline: give one score per row, for each seed.") from None


def _shipped(index: int | None, threshold: float | None, seeds: int) -> Shipped | None:
    if threshold is None:
        return None if index is None else Shipped(_whole("shipped", index, 0))
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise BandgateError(f"threshold: it is {threshold!r}. Give a finite number.")
    if index is None and seeds > 1:
        raise BandgateError(
            f"threshold: the challenger has {seeds:,} seeds. Name its seed with `shipped`."
        )
    return Shipped(_whole("shipped", index or 0, 0), float(threshold))


def _whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise BandgateError(f"{name}: it is {value!r}. Give a whole number from {least}.")
    return int(value)
