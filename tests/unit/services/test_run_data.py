"""What MLflow is told of each fit's result on the test rows."""

from types import SimpleNamespace

import numpy as np
import pytest

from bandgate import coverage
from bandgate.core.budget import Budget
from bandgate.core.rows import Rows
from bandgate.gate import decision
from bandgate.gate.arms import Arms, ScoredFold
from bandgate.study import Gate
from bandgate_tasks.run_data import of_test_result

BUDGET = Budget.parse("5%")


@pytest.fixture(scope="module")
def folds():
    """Two seeds in each, and an incumbent that is far better in the second."""
    rng, labels = np.random.default_rng(0), np.arange(2000) % 25 == 0

    def fold(skill):
        live, new = rng.normal(size=(1, 2000)) + skill * labels, rng.normal(size=(2, 2000))
        arms = Arms({"incumbent": live, "new": new + 2 * labels}, ["incumbent"], "new")
        return ScoredFold(Rows(labels), arms)

    return [fold(1), fold(3)]


def logged(verdict, seeds=4):
    jobs = (SimpleNamespace(name="new", stage="seed", number=n + 1) for n in range(seeds))
    return [of_test_result(SimpleNamespace(job=job), verdict).metrics for job in jobs]


@pytest.mark.parametrize("count", [1, 2])
def test_a_seeds_lift_is_over_the_incumbent_in_its_own_fold(folds, count):
    verdict = decision.gate_folds(folds[:count], Gate(), budget=BUDGET)
    expected = [
        coverage(rows.labels, seed, "5%") - coverage(rows.labels, arms.scores["incumbent"][0], "5%")
        for rows, arms, _ in folds[:count]
        for seed in arms.scores["new"]
    ]

    assert [each["test_lift"] for each in logged(verdict, 2 * count)] == pytest.approx(expected)


def test_fits_that_the_gate_could_not_judge_have_no_result(folds):
    unjudged = decision.unjudged_arms(folds, Gate(), budget=BUDGET, checks=[])
    rejected = decision.rejected([], budget=BUDGET, gate=Gate())

    assert logged(unjudged) == logged(rejected) == [{}] * 4
