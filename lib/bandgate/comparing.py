"""Gating the score columns of one file, with no training and no service."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from bandgate.checks import failures
from bandgate.data.marks import marks
from bandgate.data.reading import digest
from bandgate.data.table import load_table
from bandgate.data.twins import check_copies
from bandgate.judge.compare import judge_scores
from bandgate.judge.deployment import Deployment
from bandgate.judge.gate import rejected
from bandgate.judge.pool import pool_checks
from bandgate.judge.results import Scores, Verdict
from bandgate.judge.rule import alpha_per_look
from bandgate.judge.shadow import shadow
from bandgate.ledger import question, record_look
from bandgate.study.flags import in_flags
from bandgate.study.requests import CompareRequest


def compare_file(request: CompareRequest, home: Path) -> Verdict:
    """The verdict on a file's scores. It counts as a look in the ledger under `home`."""
    verdict = _judge(request, home)
    return verdict.model_copy(
        update={
            "reasons": tuple(map(in_flags, verdict.reasons)),
            "checks": tuple(replace(c, message=in_flags(c.message)) for c in verdict.checks),
            "study": request.file.name,
            "label_delay": request.model_dump(mode="json")["label_delay"],
            "provenance": {
                "data_sha256": digest(request.file),
                "baseline_columns": ", ".join(request.baseline),
                "challenger_columns": ", ".join(request.challenger),
            },
        }
    )


def _judge(request: CompareRequest, home: Path) -> Verdict:
    budget, gate = request.budget, request.gate
    columns = list(dict.fromkeys([*request.baseline, *request.challenger]))
    table = load_table(request.file, request, numbers=columns, labelled=request.is_labelled)
    if not table.unlabelled and failures(table.checks):
        return rejected(table.checks, budget=budget, gate=gate)

    rows = table.rows()
    baseline, challenger = (
        np.stack([table.frame[name].to_numpy() for name in arm])
        for arm in (request.baseline, request.challenger)
    )
    given = Deployment.given(
        gate,
        baseline,
        challenger,
        shipped=request.challenger.index(request.shipped) if request.shipped else None,
        threshold=_one_or_each(request.threshold),
        baseline_threshold=_one_or_each(request.baseline_threshold),
    )
    common: dict[str, Any] = {
        "budget": budget,
        "gate": gate,
        "shipped": given.shipped,
        "thresholds": given.thresholds,
    }
    if table.unlabelled:
        return shadow(rows, baseline, challenger, **common)

    pool = pool_checks({"test": rows}, budget, gate.metric)
    if not failures(pool):
        arms = Scores.of_pair(rows, baseline, challenger).arms
        asked = question(rows, arms, budget, gate, asdict(given), request.seed)
        known_by = marks(table, request, ignore=columns, scores=request.baseline[:1])
        look = record_look(home, asked, known_by, planned=gate.looks, alpha=alpha_per_look(gate))
        common |= {"look": look.number, "spent": look.spent}
    checks = [*table.checks, *check_copies(table, request), *pool]
    return judge_scores(rows, baseline, challenger, checks=checks, seed=request.seed, **common)


def _one_or_each(numbers: tuple[float, ...]) -> float | tuple[float, ...] | None:
    return numbers[0] if len(numbers) == 1 else numbers or None
