"""Gating the score columns of one file, with no training and no service."""

from pathlib import Path

import numpy as np

from bandgate.checks import failures
from bandgate.data.marks import marks
from bandgate.data.reading import digest
from bandgate.data.table import load_table
from bandgate.judge.compare import judge_scores
from bandgate.judge.gate import rejected
from bandgate.judge.pool import pool_checks
from bandgate.judge.results import Shipped, Verdict
from bandgate.judge.shadow import shadow
from bandgate.ledger import question, record_look
from bandgate.study.requests import CompareRequest


def compare_file(request: CompareRequest, home: Path) -> Verdict:
    """The verdict on a file's scores. It counts as a look in the ledger under `home`."""
    verdict = _judge(request, home)
    return verdict.model_copy(
        update={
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
    shipped = _shipped(request)
    if table.unlabelled:
        return shadow(rows, baseline, challenger, budget=budget, gate=gate, shipped=shipped)

    look = 1
    if not failures(pool_checks({"test": rows}, budget)):
        arms = {"baseline": baseline, "challenger": challenger}
        asked = question(rows, arms, budget, gate, shipped, request.seed)
        known_by = marks(table, request, ignore=columns, scores=request.baseline[:1])
        look = record_look(home, asked, known_by, gate.looks)
    return judge_scores(
        rows,
        baseline,
        challenger,
        budget=budget,
        gate=gate,
        shipped=shipped,
        checks=table.checks,
        look=look,
        seed=request.seed,
    )


def _shipped(request: CompareRequest) -> Shipped | None:
    if request.shipped is None and request.threshold is None:
        return None
    index = request.challenger.index(request.shipped) if request.shipped else 0
    return Shipped(index, request.threshold)
